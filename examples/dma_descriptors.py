"""Pack an image as NC4HW4, and print the copies as descriptors for a DMA engine with three loops of 8-bit counts."""

import json

import regionc as rc

graph = rc.Graph()
image = graph.input("image", (1, 6, 32, 48), "float16")
graph.output("packed", rc.ops.pack_channels(image[:, :, ::-1], 4))

plan = rc.compile(graph, limits=rc.Limits(repeats=0, size=255, stride=32767))
assert rc.verify(graph, plan).proved

for step in json.loads(plan.to_json())["steps"]:
    for region in step["regions"]:
        src, dst = region["src"], region["dst"]
        print(
            f"{region['size']}: {region['origin']} + {src['offset']} by {src['stride']}"
            f" -> {step['output']} + {dst['offset']} by {dst['stride']}"
        )
