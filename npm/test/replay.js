// Makes a case's calls, wherever it is imported, and throws unless they give the host's answers.

export async function replay(load, program, calls) {
  const model = await load(program);
  calls.forEach(({ inputs, outputs }, call) => {
    const given = inputs.map(({ type, shape, data }) => {
      return { shape, data: globalThis[type].from(data, type === "BigInt64Array" ? BigInt : Number) };
    });
    const results = model.run(...given);
    if (results.length !== outputs.length) throw new Error(`call ${call} has ${results.length} outputs`);
    outputs.forEach(({ type, shape, data }, nth) => {
      const { data: got, shape: sizes } = results[nth];
      const slack = (want) => (type.startsWith("Float") ? 1e-4 * (1 + Math.abs(want)) : 0);
      const isRight = (want, at) => Math.abs(Number(got[at]) - want) <= slack(want);
      if (got.constructor.name !== type || `${sizes}` !== `${shape}` || !data.every(isRight)) {
        throw new Error(`${program}: output ${nth} of call ${call} is ${got}, not ${data}`);
      }
    });
  });
  return calls.length;
}
