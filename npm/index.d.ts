/** The typed array for each dtype. 16-bit floats are given as their bits. */
export interface Arrays {
  bool: Uint8Array;
  uint8: Uint8Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  float32: Float32Array;
  float64: Float64Array;
}
export type DType = keyof Arrays;
export type Elements = Arrays[DType];

/** What a tensor is, apart from its elements. */
export interface TensorType<D extends DType = DType> {
  readonly dtype: D;
  /** For an input with dynamic sizes, their upper bounds. */
  readonly shape: readonly number[];
  /** If it is quantized, an element stands for `(element - zeroPoint) * scale`. */
  readonly quantization: { readonly scale: number; readonly zeroPoint: number } | null;
}

/** A copy, in row-major order, which later calls do not change. */
export type Tensor = { [D in DType]: TensorType<D> & { readonly data: Arrays[D] } }[DType];

/** Elements alone have the shape in `Model.inputs`. */
export type Input = Elements | { readonly data: Elements; readonly shape: readonly number[] };

/** Bytes, or where to fetch them. In Node, a string is a file's path unless it is an HTTP address. */
export type Source = ArrayBuffer | ArrayBufferView | Response | URL | string;

export interface Options {
  /** The method to load. The default is `forward`. */
  readonly method?: string;
  /** Where `arenite.wasm` is, if not beside this module. */
  readonly wasm?: Source;
}

/** Loads a `.pte` that `arenite compile` wrote. The target `host` is the fastest here. */
export function load(program: Source, options?: Options): Promise<Model>;

/** One method with its own memory, which is freed with it. Its state lasts from call to call. */
export interface Model {
  /** The tensors that `run` takes. An argument that was fixed at export is not among them. */
  readonly inputs: readonly TensorType[];
  /** Makes one call. Inputs that the model changes come first among the results. */
  run(...inputs: Input[]): Tensor[];
  /** The state that `arenite inspect` lists under this name. */
  state(name: string): Tensor;
  setState(name: string, data: Elements): void;
  /** Gives the state its initial values again. */
  reset(): void;
}

/** A program that cannot be loaded, or a call that fails. A wrong type of argument is a `TypeError`. */
export class AreniteError extends Error {
  /** An `arenite_status` of the C library. */
  readonly status: number;
  constructor(message: string, status: number);
}
