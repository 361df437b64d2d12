import os

import lit.formats

build = lit_config.params["build"]
config.name = "weft"
config.suffixes = [".wir"]
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(build, "test")
config.environment.update({key: value for key, value in os.environ.items() if key[:3] == "VK_"})
config.environment["PATH"] = os.pathsep.join([os.path.join(build, "bin"), os.environ["PATH"]])
