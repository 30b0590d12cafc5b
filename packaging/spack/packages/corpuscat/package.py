from pathlib import Path

from spack.package import CMakePackage, depends_on, license, variant, version, when


class Corpuscat(CMakePackage):
    """An MPI job that indexes pre-training datasets into one memory-mapped catalog."""

    git = Path(__file__).resolve().parents[4].as_uri()  # The checkout that holds this recipe.

    license("Apache-2.0")
    version("main", branch="main")

    variant("program", default=True, description="The program, and not just the C++ reader")
    variant("cuda", default=False, when="+program", description="The GPU path")
    variant("parquet", default=True, when="+program", description="Parquet shards")
    variant("s3", default=True, when="+program", description="s3:// paths")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("nlohmann-json@3.10:")
    depends_on("xxhash@0.8:")
    depends_on("zlib-api")

    with when("+program"):
        depends_on("pkgconfig", type="build")
        for needed in "mpi hdf5@1.10.2: intel-tbb@2021: highway yaml-cpp cxxopts utf8cpp openssl@3: libarchive bzip2 xz zstd lz4 brotli snappy simdjson utf8proc".split():  # noqa: SIM905
            depends_on(needed)
        depends_on("thrust", when="~cuda")
        depends_on("cuda@12:", when="+cuda")
        depends_on("nccl", when="+cuda", type="run")
        depends_on("arrow+parquet", when="+parquet")
        for needed in "aws-c-auth", "curl", "pugixml":
            depends_on(needed, when="+s3")

    def cmake_args(self) -> list[str]:
        has = self.spec.satisfies
        return [
            self.define("CORPUSCAT_READER_ONLY", not has("+program")),
            self.define("CORPUSCAT_CUDA", has("+cuda")),
            self.define("CORPUSCAT_S3", has("+s3")),
            self.define("CMAKE_DISABLE_FIND_PACKAGE_Parquet", not has("+parquet")),
        ]
