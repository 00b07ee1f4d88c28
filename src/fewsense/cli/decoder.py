"""`fewsense decoder`."""

from pathlib import Path

from fewsense.cli.options import Output
from fewsense.cli.use import opened


def decoder(model: Path, /, *, output: Output) -> None:
    """Write the linear decoder as plain matrices: field = offset + readings @ decoder.

    It has no learned decoders, no check for faults and no error bars.

    Parameters
    ----------
    model
        A model file from fit.
    output
        The file to write, as .npz, .mat, .json or a C header (.h).
    """
    from fewsense.files.output import write_matrices

    matrices = opened(model, output).matrices()
    write_matrices(matrices, output)
    print(f"Wrote a {' × '.join(map(str, matrices['decoder'].shape))} decoder to {output}.")
