// The data that tools/page/*.cpp puts into the page. Sizes are bytes, and times are seconds.
"use strict";

/**
 * Four numbers for each group: its index, bytes, blocks, and how many of the bytes are rounding.
 * @typedef {number[]} Amounts
 *
 * Three numbers for each node: its parent, the index of its name, and whose code it is.
 * @typedef {{names: string[], nodes: number[]}} CallTree
 *
 * @typedef {{where: string, function: string, called: string}} Line
 * @typedef {{folded: number, whole: number}} Leaves
 * @typedef {Leaves & {line: number, category: number, dtype: string, shape: string,
 *   pool: string}} Group
 *
 * Its amounts are those that differ from the sample before. Its highs hold until the next.
 * @typedef {{turn: number, time: number, allocated: number, reserved: number, reservedHigh: number,
 *   footprintHigh: ?number, amounts: Amounts}} Sample
 *
 * A block is its offset, its size and its group, or -1 for several.
 * @typedef {{size: number, used: number, pool: string, stream: ?string, isPrivate: boolean,
 *   blocks: number[][]}} Segment
 * @typedef {{segments: Segment[], count: number}} SegmentMap
 * @typedef {{what: "peak" | "oom" | "end", time: number, allocated: number, reserved: number,
 *   request: ?number, amounts: Amounts, map: ?SegmentMap}} Landmark
 *
 * @typedef {{duration: number, groups: Group[], lines: Line[], tree: CallTree, samples: Sample[],
 *   landmarks: Landmark[], marks: {name: string, turn: number}[],
 *   steps: {number: number, time: number}[],
 *   coarse: ?{step: number, allocated: number[]}}} Course
 *
 * @typedef {{message: string, evidence: string[], remedy: string}} Advice
 * @typedef {{name: string, bytes: ?number, remark: string}} AccountRow
 * @typedef {{headline: string, time: number, place: string, causes: Advice[],
 *   account: AccountRow[], postscripts: string[]}} Verdict
 * @typedef {{allocated: number, reserved: number, footprint: ?number, total: number,
 *   isUpperBound: boolean, need: string, others: string[]}} Figures
 * @typedef {{label: string, command: string, facts: string[], warnings: string[], figures: Figures,
 *   notes: string[], verdict: ?Verdict, findings: Advice[], regions: string,
 *   history: Course}} Side
 *
 * @typedef {Line & {delta: number, how: string, category: number,
 *   sites: (Leaves & {delta: number})[]}} ChangedLine
 * @typedef {{lines: ChangedLine[], circumstances: string, categoriesBefore: number[],
 *   categoriesAfter: number[], regions: string, tree: CallTree}} Changes
 * @typedef {{before: Side, after: Side, changes: Changes}} Pair
 *
 * A report has sides, and a diff has pairs.
 * @typedef {{name: string, meaning: string}} Category
 * @typedef {{sides?: Side[], first?: number, pairs?: Pair[], survey: string, warnings: string[],
 *   categories: Category[]}} PageData
 */
