// The page's data, as `contents.py` gathers it and `packing.py` packs it.

const ARRAY_TYPES = {
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};

async function unpackedArray({ dtype, bytes }) {
  const text = atob(bytes);
  const compressed = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new ARRAY_TYPES[dtype](await new Response(stream).arrayBuffer());
}

async function unpacked(value) {
  if (value === null || typeof value !== "object") return value;
  if (value.dtype) return unpackedArray(value);
  for (const [key, item] of Object.entries(value)) {
    if (typeof item === "object") value[key] = await unpacked(item);
  }
  return value;
}

export const data = await unpacked(JSON.parse(document.getElementById("data").textContent));

/** From the length of each row of a ragged array, where each starts and where the last ends. */
export function offsetsOf(counts) {
  const offsets = new Int32Array(counts.length + 1);
  for (let row = 0; row < counts.length; row++) offsets[row + 1] = offsets[row] + counts[row];
  return offsets;
}

/** The whole numbers from `first`, up to but not including `end`. */
export function range(first, end) {
  return Array.from({ length: Math.max(0, end - first) }, (_, at) => first + at);
}
