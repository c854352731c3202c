"""Joint-space widths in Duryea's frame, from margins that are refined on the image. Nothing here touches a file."""
