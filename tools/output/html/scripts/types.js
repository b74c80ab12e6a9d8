// The data that tools/output/html/*.cpp puts into the page. Sizes are bytes; times are seconds.
"use strict";

/**
 * Four numbers for each group: its index, bytes, blocks, and how many of the bytes are rounding.
 * @typedef {number[]} Amounts
 *
 * Two numbers for each group: its index, and by how much its dead bytes changed. A sample counts
 * from the sample before, and a key instant from nothing.
 * @typedef {number[]} DeadChanges
 *
 * Three numbers for each node: its parent, the index of its name, and whose code it is.
 * @typedef {{names: string[], nodes: number[]}} CallTree
 *
 * @typedef {{where: string, function: string, called: string}} Line
 *
 * A stack's last node in the call tree: with library frames folded away, and with all frames.
 * @typedef {{folded: number, whole: number}} Leaves
 *
 * @typedef {Leaves & {bytes: number}} Weight
 *
 * The same bytes by the steps of their modules' paths, and by those of their retainers'.
 * @typedef {{module: Weight[], retainer: Weight[]}} PathWeights
 *
 * Blocks that have the same stack, category, shape and pool.
 * @typedef {Leaves & {line: number, category: number, dtype: string, shape: string,
 *   pool: string}} Group
 *
 * `turn` is the number of its event. `amounts` has only the groups that changed since the sample
 * before. The two highs are the most that was reached before the next sample.
 * @typedef {{turn: number, time: number, allocated: number, reserved: number, reservedHigh: number,
 *   footprintHigh: ?number, amounts: Amounts, dead: DeadChanges}} Sample
 *
 * A block is [offset, size, group]. The group is -1 where several small blocks are drawn as one.
 * @typedef {{size: number, used: number, pool: string, stream: ?string, isPrivate: boolean,
 *   blocks: number[][]}} Segment
 * @typedef {{segments: Segment[], count: number}} SegmentMap
 * @typedef {{what: "peak" | "oom" | "end", time: number, allocated: number, reserved: number,
 *   request: ?number, amounts: Amounts, dead: DeadChanges, map: ?SegmentMap,
 *   paths: ?PathWeights}} KeyInstant
 *
 * `coarse` is set if the trace reached its size limit, and so has no samples from `from` to `to`.
 * @typedef {{duration: number, groups: Group[], lines: Line[], tree: CallTree, samples: Sample[],
 *   landmarks: KeyInstant[], marks: {name: string, turn: number}[],
 *   steps: {number: number, time: number}[], hasTimes: boolean,
 *   coarse: ?{step: number, allocated: number[], from: number, to: number}}} Timeline
 *
 * @typedef {{message: string, evidence: string[], remedy: string}} Advice
 * @typedef {{name: string, bytes: ?number, remark: string}} AccountRow
 * @typedef {{headline: string, time: number, place: string, causes: Advice[],
 *   account: AccountRow[], postscripts: string[]}} Verdict
 * @typedef {{allocated: number, reserved: number, footprint: ?number, total: number,
 *   allocatedIs: string, footprintIs: string, need: string, others: string[]}} Figures
 *
 * An outcome's index has a bit for each choice. Its levels are in MiB, with the overhead.
 * @typedef {{label: string, line: ?string, where: ?string, cost: string}} Remedy
 * @typedef {{name: string, required: number, fits: ?boolean, levels: number[]}} Outcome
 * @typedef {{room: number, notes: string[], choices: Remedy[], best: number,
 *   outcomes: Outcome[]}} Remedies
 *
 * @typedef {{label: string, command: string, facts: string[], warnings: string[], figures: Figures,
 *   notes: string[], verdict: ?Verdict, findings: Advice[], regions: string,
 *   sections: {title: string, text: string}[], history: Timeline,
 *   remedies?: ?Remedies}} DeviceReport
 *
 * @typedef {Line & {delta: number, how: string, category: number,
 *   sites: (Leaves & {delta: number})[]}} ChangedLine
 * @typedef {{lines: ChangedLine[], circumstances: string, categoriesBefore: number[],
 *   categoriesAfter: number[], regions: string, tree: CallTree, paths: ?PathWeights}} Changes
 * @typedef {{before: DeviceReport, after: DeviceReport, changes: Changes}} Pair
 *
 * @typedef {{name: string, meaning: string}} Category
 *
 * A report has `sides`, one for each process on each device. A diff has `pairs`.
 * @typedef {{sides?: DeviceReport[], first?: number, pairs?: Pair[], survey: string,
 *   warnings: string[], categories: Category[]}} PageData
 */
