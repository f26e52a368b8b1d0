"""The outputs of a model without a task, as JSON and as text."""

from typing import Any, Dict, List

from .scores import Outputs

MAX_VALUES = 4096  # of an output that is printed in full


def fields(outputs: Outputs, spec: Any) -> Dict[str, Any]:
    return {
        "outputs": [
            {
                "shape": output.shape,
                "values": output.tolist() if output.size <= MAX_VALUES else None,
            }
            for output in outputs
        ]
    }


def lines(outputs: Outputs, spec: Any) -> List[str]:
    return [f"output {at}: {output.dtype} {output.shape}" for at, output in enumerate(outputs)]
