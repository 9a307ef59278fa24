"""Sampling of arrays between their elements."""

from lisse._core.ndimage import map_coordinates as map_coordinates
