"""The records of a Python environment: the recipe that it is built from, and the result of the build."""

from msgspec import Struct

from fjudge.records import Blob

IMAGE = ":image"  # the name under which an operator attaches an image to a problem
IMAGE_PREFIX = f"{IMAGE}:"  # with an image's name, the same for an image that the problem runs as a container
PROJECT_VARIABLE = "FJUDGE_PROJECT"  # names a folder that Python searches last, as with an editable install
WHEELS_FOLDER = "wheels"  # the folder of an environment that holds its recipe's `keep_wheels`


class Recipe(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What to build. Equal recipes share one build.

    Give any new field a default, or every environment will be built again.
    """

    python: str  # one of `runtime.ALL`. With an image, this Python only runs the build
    runtime: str  # `runtime.identity` of that Python
    image: Blob | None = None  # an OCI archive, whose own Python is used
    parent: Blob | None = None  # another environment's packages. This one adds only those that are missing
    requirements: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()  # uv's overrides, which replace what the packages themselves require
    without_dependencies: tuple[str, ...] = ()  # installed last, and with nothing that they require
    wheels_only: bool = False  # refuse source distributions, so that no package's code runs in the build
    keep_wheels: tuple[str, ...] = ()  # also keep these as wheels, for set-up scripts that install them offline
    warm_up: tuple[str, ...] = ()  # modules to import during the build, since they download files on first import
    max_bytes: int = 16 << 30
    revision: str = ""  # change it to force a new build
    tree_format: int = 0  # set by `build_job` for an image, since the build depends on how the image was unpacked


class Environment(Struct, frozen=True, kw_only=True):
    """A built environment. `python`, `runtime`, `image` and `parent` are copied from its recipe."""

    python: str
    runtime: str
    image: Blob | None
    packages: Blob  # a tar file of the virtual environment
    parent: Blob | None = None
    interpreter: str  # the exact version of its Python
    lock: dict[str, str]  # every package's version
    variables: dict[str, str]  # environment variables to set in its jails
    unavailable: dict[str, str] = {}  # the `warm_up` modules that do not work, each with the cause

    def describe(self) -> dict[str, str]:
        """Return the facts about this environment that a result shows."""
        packages = " ".join(f"{name}=={version}" for name, version in self.lock.items())
        image = {"image": self.image.digest} if self.image else {}
        return {"python": self.interpreter, "packages": packages, "digest": self.packages.digest, **image}
