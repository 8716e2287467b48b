"""Watches which optimisations fire. Agreement between the engines says nothing about one that never did."""

import contextlib
from unittest import mock

from simtjit.backend.codegen import control, module
from simtjit.backend.executor import launch_cache, privatisation
from simtjit.ir.nodes import Apply, If, Threads, walk
from simtjit.passes import pipeline
from simtjit.reference import interpreter
from simtjit.runtime import copies


def _outline(program):
    """Return what every optimisation changes and a plain copy does not."""
    return [
        (node.op, node.result and node.dtype, node.attrs) if isinstance(node, Apply) else type(node)
        for node in walk(program.root)
        if isinstance(node, (Apply, If, Threads))
    ]


@contextlib.contextmanager
def watching():
    """Yield a set that gets the name of each optimisation that changes a kernel's code, or how it is launched."""
    fired = set()

    def watched(run, names):
        def wrapper(program):
            before, result = _outline(program), run(program)
            fired.update(names[:1] if _outline(result) != before else ())
            return result

        return wrapper

    def after(owner, name, note):
        original = getattr(owner, name)

        def wrapper(*args):
            result = original(*args)
            fired.update(filter(None, [note(result, *args)]))
            return result

        return mock.patch.object(owner, name, wrapper)

    def plan_made(plan, *_):
        if plan is not None:
            after(plan, "run", lambda result, _: result is not False and "fast_launch").start()

    def defined(_, flow, value, reg):
        return type(flow) is not module.ScalarCode and not reg.lanes and "uniformity"

    def copy_chosen(_, __, assumed):
        if assumed is not None:
            fired.update(["versions", *["padding"] * assumed.is_padded, *["exact_values"] * bool(assumed.exact)])

    wrappers = {run: watched(run, names) for run, names in pipeline.PASSES}
    with (
        mock.patch.object(pipeline, "PASSES", [(wrappers[run], names) for run, names in pipeline.PASSES]),
        after(control.ControlFlow, "define", defined),
        after(control.ControlFlow, "allows", lambda is_allowed, _, name: is_allowed and name),
        after(copies.Copies, "_copy", copy_chosen),
        after(
            interpreter.WarpRun, "_rejoin", lambda _, __, target: getattr(target, "takes_turns", 0) and "interchange"
        ),
        after(
            privatisation.PrivateSums,
            "merge",
            lambda _, sums: any(merged.any() for *_, merged in sums._arrays) and "privatisation",
        ),
        after(launch_cache, "plan_for", plan_made),
    ):
        yield fired
