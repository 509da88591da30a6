"""Space: a field's standard axes, its cells' areas, regions and regridding."""
