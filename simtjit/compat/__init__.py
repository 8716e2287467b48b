"""What programs written for a card expect on the host: the vendor's import paths, and `torch.npu`."""
