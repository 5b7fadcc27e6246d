"""JAX's plugin loads each library and checks its version. XLA compiles for the card later, which is not seen."""

import contextlib
import importlib
import pkgutil
import warnings

import common

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    import jax
    from jax._src import xla_bridge

    try:
        import jax_plugins
    except ImportError:
        common.fails("a CUDA-enabled jaxlib is not installed")
    # CUPTI 13 loads, and then tells its version only over a whole driver.
    with contextlib.suppress(ImportError):
        from jax_cuda13_plugin import _versions

        with contextlib.suppress(RuntimeError):
            _versions.cupti_get_version()
        if common.loaded("libcupti"):
            _versions.cupti_get_version = _versions.cupti_build_version
    for plugin in pkgutil.iter_modules(jax_plugins.__path__):
        importlib.import_module(f"jax_plugins.{plugin.name}").initialize()

for warning in caught:
    if "not compatible" in str(warning.message):
        common.fails(str(warning.message))
if "cuda" not in xla_bridge._backend_factories:
    common.fails("no CUDA backend was registered")
if hasattr(xla_bridge, "_check_cuda_versions"):  # Later releases do this in the plugin.
    # The first releases with a plugin never ask it for its libraries' versions.
    xla_bridge.cuda_versions = xla_bridge.cuda_versions or importlib.import_module("jax_cuda12_plugin._versions")
    xla_bridge._check_cuda_versions(raise_on_first_error=True)
common.ask_runtime()
common.works(f"JAX {jax.__version__} registers its CUDA backend and accepts the libraries")
