from types import SimpleNamespace

import pytest
from tf_yolo.utils import runtime


@pytest.fixture
def environment(monkeypatch):
    variables = {}
    monkeypatch.setattr(runtime, "os", SimpleNamespace(environ=variables))
    monkeypatch.setattr(runtime, "get_core_quota", lambda: 3)
    return variables


def test_tensorflow_defaults_are_set(environment):
    runtime.configure_runtime("tensorflow")
    assert environment == {
        "KERAS_BACKEND": "tensorflow",
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "TF_NUM_INTRAOP_THREADS": "3",
    }


def test_user_values_are_kept_except_the_keras_backend(environment):
    user_values = {
        "TF_CPP_MIN_LOG_LEVEL": "0",
        "TF_ENABLE_ONEDNN_OPTS": "0",
        "TF_FORCE_GPU_ALLOW_GROWTH": "false",
        "TF_NUM_INTRAOP_THREADS": "8",
    }
    environment.update(user_values, KERAS_BACKEND="jax")
    runtime.enable_onednn()
    runtime.configure_runtime("tensorflow")
    assert environment == user_values | {"KERAS_BACKEND": "tensorflow"}
    assert runtime.is_native_logging_enabled()


def test_openvino_gets_only_the_telemetry_opt_outs(environment):
    runtime.configure_runtime("openvino")
    assert environment == {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1"}


def test_reading_the_log_level_sets_no_variable(environment):
    assert not runtime.is_native_logging_enabled()
    assert environment == {}
