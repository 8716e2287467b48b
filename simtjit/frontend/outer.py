"""The `pl.*` functions outside `pl.simt`. All but `pl.range` belong to outer kernels."""

from __future__ import annotations

from simtjit.dtypes import INT64
from simtjit.frontend.vocabulary import Form, VectorSection, steps
from simtjit.ir.nodes import constant
from simtjit.semantics.values import Scalar

RANGE = Form("range", steps, outer_only=False)
SECTION_VECTOR = Form("section_vector", lambda site: VectorSection())
GET_BLOCK_IDX = Form("get_block_idx", lambda site: site.apply("geometry", INT64, name="block"))
GET_BLOCK_NUM = Form("get_block_num", lambda site: site.apply("geometry", INT64, name="grid_dim.x"))

# A kernel that uses only vector cores has one of them in each block.
GET_SUBBLOCK_IDX = Form("get_subblock_idx", lambda site: Scalar.of(constant(0, INT64)))
GET_SUBBLOCK_NUM = Form("get_subblock_num", lambda site: Scalar.of(constant(1, INT64)))
