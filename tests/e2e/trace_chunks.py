"""Takes a closed trace apart, as docs/trace-format.md describes it."""

SUMMARY, INDEX, EVENTS, KEYFRAME = range(3, 7)  # the kinds of chunk


def chunks_of(data):
    offset = 12
    while data[offset] != INDEX:
        end = offset + 16 + int.from_bytes(data[offset + 4 : offset + 8], "little")
        yield data[offset:end]
        offset = end
