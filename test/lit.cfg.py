import os

import lit.formats

build = lit_config.params["build"]
config.name = "weft"
config.suffixes = [".wir"]
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(build, "test")
config.environment.update({k: v for k, v in os.environ.items() if k.startswith(("VK_", "LSAN_"))})
config.environment["PATH"] = os.pathsep.join([os.path.join(build, "bin"), os.environ["PATH"]])
config.excludes = ["samples"]
