"""Some of the engineers' problems, each of which guards against a fault of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

HUNT = Path(__file__).parent.parent / "benchmarks/hunt"


@pytest.mark.parametrize(
    "name",
    [
        "oven_programme",
        "thermistor_switches_on",
        "pulsed_power_module",
        "laser_pulse",
        "optical_fibre",
        "pulse_on_a_line",
        "ring_over_a_plate",
        "bank_storage",
        "afm_probe",
        "fibre_soliton",
        "pipe_start",
        "cryer_ball",
        "mandel_slab",
    ],
)
def test_it_agrees_with_its_reference(name):
    done = subprocess.run([sys.executable, HUNT, name], capture_output=True, text=True)
    assert "1 of 1 problems agree" in done.stdout, done.stdout + done.stderr
