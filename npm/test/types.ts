// It is only type-checked.

import { AreniteError, load, type Tensor } from "arenite";

const model = await load("sample.pte", { method: "forward" });
const [digit]: Tensor[] = model.run({ data: new Float32Array(64), shape: model.inputs[0].shape });
export const read: bigint | undefined = digit.dtype === "int64" ? digit.data[0] : undefined;
export const status: number = new AreniteError("", -1).status;
// @ts-expect-error: a plain array has no dtype.
model.run([1, 2]);
