from rooftrace.inference import openvino_runtime
from rooftrace.inference.openvino_runtime import PRECISION, OpenVinoRuntime, openvino
from rooftrace.model.model_set import bundled_model


def test_float16_is_not_taken_where_it_is_the_default(monkeypatch):
    class OnArm(openvino.Core):
        def __init__(self):
            super().__init__()
            self.set_property("CPU", {PRECISION: openvino.Type.f16})

        def compile_model(self, *arguments):
            asked.append(self.get_property("CPU", PRECISION))
            return super().compile_model(*arguments)

    asked = []
    monkeypatch.setattr(openvino_runtime.openvino, "Core", OnArm)
    OpenVinoRuntime(bundled_model().embedder, {})
    assert asked == [openvino.Type.f32]
