"""rooftrace self-check: for the plugin's installer, which then knows that the compiled libraries load."""


def self_check(teaching: bool = False) -> None:
    import geopandas  # noqa: F401
    import pyogrio  # noqa: F401

    from rooftrace.inference import openvino_runtime  # noqa: F401
    from rooftrace.pipeline import writing  # noqa: F401

    if teaching:
        from rooftrace_training.teaching import jobs  # noqa: F401
