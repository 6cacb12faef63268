import pytest


@pytest.fixture(scope="session")
def gl():
    """Real OpenGL with no display."""
    moderngl = pytest.importorskip("moderngl")
    try:
        return moderngl.create_context(standalone=True, backend="egl")
    except Exception as error:
        pytest.skip(f"no OpenGL through EGL: {error}")
