import numpy as np
import onnx
import pytest
from harness import assert_close, make_model, random


@pytest.mark.full
def test_a_model_of_three_gigabytes(weft):
    """Two tables in one external file, of which the second starts past 2 GiB."""
    shapes = {"table": (2_200_000, 256), "w": (256, 900_000)}
    inputs = {"rows": np.array([0, 2_199_999, 2_100_000])}
    model = make_model("x = Gather(table, rows) y = MatMul(x, w)", inputs)
    arrays, offset = {}, 0
    for name, shape in shapes.items():
        tensor = model.graph.initializer.add(name=name, data_type=1, dims=shape)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights.bin")
        tensor.external_data.add(key="offset", value=str(offset))
        mode = "r+" if offset else "w+"
        arrays[name] = np.memmap(weft.folder / "weights.bin", np.float32, mode, offset, shape)
        offset += arrays[name].nbytes
    arrays["table"][inputs["rows"]] = random(3, 256)
    arrays["w"][:, -1000:] = random(256, 1000)
    expected = arrays["table"][inputs["rows"]] @ arrays["w"]

    artifact = weft.compile(model)
    assert artifact.stat().st_size > 3e9
    assert_close(weft.run(artifact, inputs, program="weft-run"), {"y": expected})
    artifact.unlink()
    (weft.folder / "weights.bin").unlink()
