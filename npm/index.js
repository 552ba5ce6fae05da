// arenite's C library, as WebAssembly. capi/include/arenite.h has the functions and the structs.

/** @import { DType, Elements, Input, Options, Source, Tensor, TensorType } from "./index.js" */

/** By their numbers in `arenite_dtype`. */
const DTYPES = {
  0: ["uint8", Uint8Array],
  1: ["int8", Int8Array],
  2: ["int16", Int16Array],
  3: ["int32", Int32Array],
  4: ["int64", BigInt64Array],
  5: ["float16", Uint16Array],
  6: ["float32", Float32Array],
  7: ["float64", Float64Array],
  11: ["bool", Uint8Array],
  15: ["bfloat16", Uint16Array],
};
const ARRAYS = Object.fromEntries(Object.values(DTYPES));

const PAGE = 65536;
/** The arenas, the tables and the scratch. */
const BUFFERS = 8 + 2;
const MAX_RANK = 12;
/** Where each struct is in a page of its own. Text takes the rest of it. */
const AT = { model: 0, config: 1024, sizes: 1280, tensor: 1536, shape: 1792, text: 2048 };
const ERROR_MEMORY = -6;
const ERROR_INTERFACE = -8;

export class AreniteError extends Error {
  name = "AreniteError";

  constructor(/** @type {string} */ message, /** @type {number} */ status) {
    super(message);
    this.status = status;
  }
}

/** @type {WebAssembly.Module | undefined} */
let ownModule;

export async function load(/** @type {Source} */ program, /** @type {Options} */ options = {}) {
  const compile = async (/** @type {Source} */ source) => WebAssembly.compile(await bytesOf(source));
  const module = options.wasm
    ? await compile(options.wasm)
    : (ownModule ??= await compile(new URL("./arenite.wasm", import.meta.url)));
  const [bytes, { exports }] = await Promise.all([bytesOf(program), WebAssembly.instantiate(module)]);
  return new Model(exports, bytes, options.method ?? "forward");
}

/** @returns {Promise<Uint8Array>} */
async function bytesOf(/** @type {Source} */ source) {
  if (ArrayBuffer.isView(source)) {
    return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  } else if (source instanceof Response) {
    if (!source.ok) throw new Error(`cannot fetch ${source.url}: status ${source.status}`);
    return new Uint8Array(await source.arrayBuffer());
  } else if (typeof source !== "string" && !(source instanceof URL)) {
    return new Uint8Array(source);
  }
  // Node fetches no files. Asked for in this way, its module is hidden from bundlers.
  const files = globalThis.process?.getBuiltinModule?.("node:fs/promises");
  return files && !/^https?:/.test(`${source}`) ? files.readFile(source) : bytesOf(await fetch(source));
}

class Model {
  #c;
  #page;
  #outputs;
  /** The position of each tensor among all the method's inputs. */
  #positions = /** @type {number[]} */ ([]);
  /** Where new state waits to be copied in. It only grows. */
  #spare = { address: 0, bytes: 0 };
  inputs = /** @type {TensorType[]} */ ([]);

  constructor(/** @type {any} */ c, /** @type {Uint8Array} */ bytes, /** @type {string} */ method) {
    this.#c = c;
    const page = (this.#page = this.#allocate(PAGE));
    const [config, program] = [page + AT.config, this.#allocate(bytes.length)];
    this.#bytes(program, bytes.length).set(bytes);
    const fields = [program, bytes.length, this.#text(method), c.arenite_all_operators.value];
    this.#words(config, fields.length).set(fields);

    // If this fails, loading says why.
    c.arenite_measure(config, page + AT.sizes);
    const buffers = [...this.#words(page + AT.sizes, BUFFERS)].flatMap((size) => [this.#allocate(size), size]);
    this.#words(config + 4 * fields.length, buffers.length).set(buffers);
    this.#check(c.arenite_load(page, config));
    // Only arenite's own programs have a checksum, and only their plans are proved.
    const status = c.arenite_check_update(config, program, bytes.length, page + AT.text, PAGE - AT.text);
    if (status < 0) throw new AreniteError(this.#message(), status);

    this.#check(c.arenite_count(page, page + AT.shape, page + AT.shape + 4));
    const [inputs, outputs] = this.#words(page + AT.shape, 2);
    this.#outputs = outputs;
    for (let position = 0; position < inputs; position++) {
      if (c.arenite_input(page, position, 0, 0, page + AT.tensor) < 0) continue;
      const { data: _, ...type } = this.#described();
      this.#positions.push(position);
      this.inputs.push(type);
    }
  }

  /** @returns {Tensor[]} */
  run(/** @type {Input[]} */ ...inputs) {
    const [c, page] = [this.#c, this.#page];
    if (inputs.length !== this.inputs.length) {
      throw new TypeError(`the model takes ${this.inputs.length} inputs, not ${inputs.length}`);
    }
    inputs.forEach((input, nth) => {
      const type = this.inputs[nth];
      const { data, shape = type.shape } = ArrayBuffer.isView(input) ? { data: input } : Object(input);
      expectArray(`input ${nth}`, type.dtype, data);
      if (shape.length > MAX_RANK || !shape.every((/** @type {number} */ size) => size >>> 0 === size)) {
        throw new TypeError(`[${shape}] is no shape for input ${nth}`);
      }
      this.#words(page + AT.shape, shape.length).set(shape);
      this.#check(c.arenite_input(page, this.#positions[nth], page + AT.shape, shape.length, page + AT.tensor));
      const place = this.#described().data;
      if (place.length !== data.length) {
        const message = `input ${nth} has ${data.length} elements, but the shape [${shape}] has ${place.length}`;
        throw new AreniteError(`${message}; give its shape with it, or other data`, ERROR_INTERFACE);
      }
      place.set(data);
    });
    this.#check(c.arenite_execute(page));
    const results = [];
    for (let position = 0; position < this.#outputs; position++) {
      // Only `None` has no tensor.
      if (c.arenite_output(page, position, page + AT.tensor) >= 0) results.push(this.#copied());
    }
    return results;
  }

  /** @returns {Tensor} */
  state(/** @type {string} */ name) {
    const status = this.#c.arenite_state(this.#page, this.#text(name), this.#page + AT.tensor);
    if (status < 0) {
      throw new AreniteError(`there is no state ${JSON.stringify(name)}; \`arenite inspect\` lists it`, status);
    }
    return this.#copied();
  }

  setState(/** @type {string} */ name, /** @type {Elements} */ data) {
    expectArray(`the state ${JSON.stringify(name)}`, this.state(name).dtype, data);
    const { buffer, byteOffset, byteLength: bytes } = data;
    if (this.#spare.bytes <= bytes) this.#spare = { address: this.#allocate(bytes + 1), bytes: bytes + 1 };
    this.#bytes(this.#spare.address, bytes).set(new Uint8Array(buffer, byteOffset, bytes));
    this.#check(this.#c.arenite_set_state(this.#page, this.#text(name), this.#spare.address, bytes));
  }

  reset() {
    this.#check(this.#c.arenite_reset(this.#page));
  }

  /** The library has no allocator, so new pages are this class's to give out. */
  #allocate(/** @type {number} */ bytes) {
    try {
      return this.#c.memory.grow(Math.ceil(bytes / PAGE)) * PAGE;
    } catch {
      throw new AreniteError(`there is no room for ${bytes} more bytes; shrink the model`, ERROR_MEMORY);
    }
  }

  #bytes(/** @type {number} */ address, /** @type {number} */ count) {
    return new Uint8Array(this.#c.memory.buffer, address, count);
  }

  #words(/** @type {number} */ address, /** @type {number} */ count) {
    return new Uint32Array(this.#c.memory.buffer, address, count);
  }

  #text(/** @type {string} */ text) {
    const room = this.#bytes(this.#page + AT.text, PAGE - AT.text);
    room[new TextEncoder().encodeInto(text, room.subarray(0, -1)).written] = 0;
    return room.byteOffset;
  }

  #message() {
    const room = this.#bytes(this.#page + AT.text, PAGE - AT.text);
    return new TextDecoder().decode(room.subarray(0, room.indexOf(0)));
  }

  #check(/** @type {number} */ status) {
    if (status >= 0) return;
    this.#c.arenite_error_message(this.#page, this.#page + AT.text, PAGE - AT.text);
    throw new AreniteError(this.#message(), status);
  }

  /** The last `arenite_tensor`, with its elements where they lie. */
  #described() {
    const [{ buffer }, at] = [this.#c.memory, this.#page + AT.tensor];
    const [address, bytes, code, , zeroPoint, rank] = this.#words(at, 6);
    const [[dtype, Type], [scale]] = [DTYPES[code], new Float32Array(buffer, at + 12, 1)];
    return {
      dtype,
      shape: [...this.#words(at + 24, rank)],
      quantization: scale ? { scale, zeroPoint: zeroPoint | 0 } : null,
      data: bytes ? new Type(buffer, address, bytes / Type.BYTES_PER_ELEMENT) : new Type(),
    };
  }

  #copied() {
    const tensor = this.#described();
    return { ...tensor, data: tensor.data.slice() };
  }
}

function expectArray(/** @type {string} */ what, /** @type {DType} */ dtype, /** @type {any} */ data) {
  // By its tag, since an array from another realm is no instance of this one's class.
  const [wanted, found] = [ARRAYS[dtype].name, data?.[Symbol.toStringTag]];
  if (found !== wanted && !(wanted === "Uint8Array" && found === "Uint8ClampedArray")) {
    throw new TypeError(`${what} is ${dtype}, so give it as a ${wanted}`);
  }
}
