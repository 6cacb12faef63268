"""Running plans on arrays that are on a GPU already."""
