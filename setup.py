from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="dsi-t5x",
    version="0.1.0",
    description="The Differentiable Search Index in JAX",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=["dsi_t5x", "dsi_t5x.*", "tasks"]),
    # dsi_t5x/gin is a link to the top-level gin folder.
    package_data={"dsi_t5x": ["py.typed", "gin/**/*.gin", "app/cli/demo/*.t*", "app/**/*.html"]},
    include_package_data=False,
    entry_points={"console_scripts": ["dsi = dsi_t5x.app.cli.commands:main"]},
    install_requires=[
        "beautifulsoup4>=4.13",  # For UnicodeDammit.
        "bm25s>=0.3",
        "filelock>=3.12",
        "flatbuffers",  # jax.export stores programs in it.
        "flax>=0.12.8,<0.13",
        "gin-config>=0.5,<0.6",  # dsi_t5x.bindings reads its private state.
        "html-text>=0.7",
        "huggingface-hub>=1.0",
        "ir-measures>=0.4",
        "jax>=0.10.2",
        "jaxtyping>=0.3",
        "jinja2>=3.1",
        "joblib>=1.3",
        "lxml>=6",
        "ml-dtypes>=0.5",  # constraints.txt holds it at 0.5, since 0.7 takes 0.8 s to import.
        "numpy>=2",
        "optax>=0.2.9",
        "orbax-checkpoint==0.12.13",  # T5X uses its private API.
        "pathspec>=1",
        "protobuf<7",  # Beam's bound, which decides the version of sentencepiece.
        "pyarrow>=17",
        "pydantic>=2",
        "pygments>=2.15",  # For its list of source code's suffixes.
        "PyStemmer>=2.2",
        "python-dateutil>=2.9",
        "regex",  # For the Unicode properties that re lacks.
        "safetensors>=0.5",
        "scikit-learn>=1.5",
        "scipy>=1.13",
        "sentencepiece==0.2.2",  # With 0.2.3 and protobuf 6, SeqIO fails to import.
        "seqio>=0.0.20",  # 0.0.19 brings tfds-nightly and an old TensorFlow.
        "tensorboard>=2.22",
        "tensorflow>=2.22",
        "tensorstore>=0.1.70",
        "threadpoolctl>=3",
        "tokenizers>=0.22,<1",  # 1.0 gives no token's place in the text.
        "tqdm>=4.66",
        "typer>=0.29",
        "w3lib>=2.6",  # It decodes HTML as browsers do.
    ],
    extras_require={
        "dev": [
            "hypothesis",
            "import-linter",
            "mypy",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "uv",
        ],
        # What T5X, airio and jestimator need from PyPI. requirements-t5x.txt has those three.
        "t5x": [
            "apache-beam==2.78.0",
            "cached-property",
            "chex",
            "clu>=0.0.12",
            "fiddle>=0.3.1",
            "google-auth-httplib2<0.3",  # Without it, Beam writes to a bucket anonymously.
            "grain",
            "importlib-resources",  # TFDS's builders import it without declaring it.
        ],
        "documents": ["nbformat>=5", "office-oxide>=0.1.15", "pypdfium2>=5"],
        "serve": ["fastapi>=0.115", "uvicorn>=0.30"],
        "mcp": ["mcp>=2"],
        "tpu": ["jax[tpu]; sys_platform == 'linux' and platform_machine == 'x86_64'"],
        "ir-datasets": ["ir-datasets>=0.5"],
        "datasets": ["datasets>=4"],
        "pyterrier": ["pyterrier>=1"],
        # The oracles of the parity tests, and the other side of the benchmarks.
        "peer": ["torch==2.13.0", "transformers>=5", "sentence-transformers"],
        "bench": ["faiss-cpu", "matplotlib"],
    },
)
