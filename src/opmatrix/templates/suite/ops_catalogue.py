"""The operators that come with opmatrix. Upgrading opmatrix upgrades them."""

from opmatrix_cell.ops import include

include("opmatrix_suite")
