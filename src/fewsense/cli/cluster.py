"""The connection to a Dask cluster, which lasts as long as one command."""

from contextlib import ExitStack

from fewsense.errors import FewsenseError, optional

# The command line leaves this context when its command ends.
connections = ExitStack()


def connect(address: str) -> None:
    """Make the scheduler at an address do the work on NetCDF and Zarr files opened from now on."""
    distributed = optional("distributed", "dask")
    try:
        # As the default, a client would stay in Dask's settings even if it failed to connect.
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FewsenseError(
            f"Could not reach a Dask scheduler at {address} ({error}). Give --scheduler the "
            "address that `dask scheduler` printed, such as tcp://HOST:8786."
        ) from error
    connections.callback(client.close)
    connections.enter_context(client.as_current())
    connections.enter_context(optional("dask", "dask").config.set(scheduler=client))
