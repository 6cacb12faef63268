"""Rewrite ONNX's node cases at low ranks and in other opsets: python -m tests.onnx.rewritten_cases [WORD]

Each that passes in onnxruntime must pass again, or be refused with an error.
"""

import sys
from collections import Counter
from functools import partial

import onnx

import regionc as rc
from tests.onnx.node_cases import all_cases, as_array, failure, in_onnxruntime, is_of_tensors

OPTIONS = [{}, {"max_rank": 2}, {"max_rank": 3}, {"opset": 10}, {"opset": 12}, {"opset": 17}, {"opset": 21}]


def with_parameters(case):
    """The model, in which the integer inputs but the first are constants."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for info, value in list(zip(model.graph.input, case.data_sets[0][0], strict=True))[1:]:
        if as_array(value).dtype == "int64":
            model.graph.initializer.append(onnx.numpy_helper.from_array(as_array(value), info.name))
    return model


def run(written, original, inputs):
    onnx.checker.check_model(written, full_check=True)
    kept = {info.name for info in written.graph.input}
    return in_onnxruntime(
        written, [x for info, x in zip(original.graph.input, inputs, strict=True) if info.name in kept]
    )


def outcomes(case):
    try:
        graph = rc.from_onnx(with_parameters(case))
    except rc.RegioncError:
        return
    for options in OPTIONS:
        try:
            written = rc.to_onnx(graph, **options)
        except rc.RegioncError:
            yield options, "refused"
            continue
        reason = failure(case, partial(run, written))
        yield options, "has no kernel" if reason and "NOT_IMPLEMENTED" in reason else reason or "passed"


if __name__ == "__main__":
    counts = Counter()
    for case in all_cases():
        is_chosen = "".join(sys.argv[1:]) in case.name and ("_expanded" in case.name) == ("_expanded" in sys.argv[1:])
        if is_chosen and is_of_tensors(case) and not failure(case, in_onnxruntime):
            for options, outcome in outcomes(case):
                if outcome not in ("passed", "refused", "has no kernel"):
                    print(case.name, options, outcome, flush=True)
                    outcome = "failed"
                counts[outcome] += 1
    print(dict(counts))
    sys.exit(bool(counts["failed"]))
