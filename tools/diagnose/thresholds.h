// The thresholds of the diagnosis, each with its reason. A false alarm costs more than a miss, so a
// finding asks for a large share of the memory as well as for evidence of its cause.
#pragma once

#include <algorithm>

#include "tools/load/lifetime.h"

namespace vramtap::tools::threshold {

// parts/whole of some total, but never less than `floor`.
struct Share {
  uint64_t parts;
  uint64_t whole;
  uint64_t floor = 0;

  [[nodiscard]] constexpr uint64_t of(uint64_t total) const {
    return std::max(total / whole * parts, floor);
  }
};

// ---- Remedies. A share is of the predicted need.

// A remedy that saves less is not offered.
constexpr Share kRemedySaving{1, 100};
// For a job that fits, one that saves less is not worth a reader's time, and comes last.
constexpr Share kNotableSaving{1, 10};
// The least range of a prediction. It is further if layers that never
// ran had to be scaled from others. docs/predictions.md has the errors that were measured.
constexpr Share kPredictionError{1, 10};
constexpr Share kScaledLayersError{1, 3};

// ---- Findings. A share is of the allocated bytes at the peak or the OOM, unless it says
// otherwise. The floors keep small jobs, which are short of nothing, free of findings.

// What freeing dead memory would take off the peak. Healthy training has up to 5% dead, and a small
// loop that keeps its last batch has more, but of little.
constexpr Share kDeadSaving{1, 8, 256 * kMiB};
// At an OOM the job is short of memory, however small it is.
constexpr Share kDeadAtOom{1, 8, 32 * kMiB};
// A variable with less is not named, nor counted in the saving.
constexpr Share kDeadGroup{1, 20};
// In ticks. What is freed sooner after its last use belongs to the expression that is still
// running.
constexpr uint64_t kShortestDeath = 8;
// With fewer, a list may have been emptied in a step or two.
constexpr size_t kFewestEvictions = 4;
// Donating gives at most half of the peak, and XLA takes some of that back as scratch.
constexpr Share kDonatable{1, 5, 256 * kMiB};
// Intermediate results make much of any peak in inference. They are worth chunking only if they are
// most of it.
constexpr Share kScratch{1, 2};
// In allocations. An expression frees its intermediate results within a few operators.
constexpr uint64_t kLongestScratchLife = 8;
// An operator may launch several kernels on its result. With more uses, a loop works on the block.
constexpr uint64_t kMostScratchUses = 16;
// Chunking makes code slower and longer, so it has to save more than freeing does.
constexpr Share kScratchSaving{1, 3, 512 * kMiB};
// Of the most that chunking can save. The last of it takes ever more chunks, and they are slow.
constexpr Share kEnoughChunks{7, 8};
// One more copy of the weights is a sixth of the peak under Adam, with no activations.
constexpr Share kSecondCopy{1, 10, 256 * kMiB};
// Of the bytes on each side. A copy may lack a head or the buffers.
constexpr Share kSameTensors{9, 10};
// Of the footprint. A library's kernels take up to some hundreds of MiB, and cannot be done
// without.
constexpr Share kOwnedOverhead{1, 10, 512 * kMiB};
// A pass with autograd on keeps several times what it would with it off, so it dominates the peak.
constexpr Share kNoBackward{2, 5, 128 * kMiB};
// Any job leaves a little garbage for the cycle collector.
constexpr Share kLateFree{1, 5, 128 * kMiB};
// Blocks of two steps overlap in a healthy loop.
constexpr size_t kLateFreeSteps = 3;
// Of the weights. Nearly all of them must have a loaded block of the same size.
constexpr Share kDuplicateLoad{9, 10, 64 * kMiB};
// Of the weights. Adam keeps two tensors for each, so more than this is not optimizer state.
constexpr Share kMostOptimizerState{5, 2};
// Of the steady peak. A first step is often somewhat higher than the others.
constexpr Share kWarmupSpike{1, 2, 128 * kMiB};
// Adam's temporaries are a fifth of the peak where there are no activations.
constexpr Share kOptimizerTemporaries{15, 100, 256 * kMiB};
// Small casts are how mixed precision works; only one large block is worth chunking.
constexpr Share kUpcastBlock{1, 5};
constexpr Share kUpcastCopy{20, 100, 256 * kMiB};
// Every job has a few workspaces, and a distributed one a process group or two.
constexpr Share kRepeatedBuffers{25, 100, 256 * kMiB};
constexpr uint64_t kManyStreams = 8;
constexpr uint64_t kManyProcessGroups = 3;
// Of what the pool had in use. A healthy pool caches less than that again.
constexpr Share kIdleCache{1, 1, 512 * kMiB};
// Of a surplus. A cause is named only if it accounts for this much of it.
constexpr Share kExplained{1, 2};
// Of what the pool reserved. A block or two waiting for a stream is how overlapping works.
constexpr Share kPendingFrees{1, 4, 256 * kMiB};
constexpr uint64_t kPendingBlocks = 3;
// Of the card. A smaller first segment is a pool that grows as it needs to.
constexpr Share kPreallocation{1, 5};
// Of the largest segment. A pool that preallocates has next to nothing beside it.
constexpr Share kOtherSegments{1, 10};
// A smaller pool places blocks a little differently. With totals alone, the gaps are unknown too.
constexpr double kMarginWithBlocks = 1.05;
constexpr double kMarginWithTotals = 1.25;
// Of the preallocated bytes. A job that uses more has little to gain from a lower setting.
constexpr double kMostlyUsed = 0.75;
// Of the tensor. Rounding up to a power of two always wastes something.
constexpr Share kPinnedRounding{1, 4, 256 * kMiB};
// A context with less in it is idle, provided that another in the run does real work.
constexpr uint64_t kIdleContext = kMiB;
constexpr uint64_t kRealWork = 64 * kMiB;

// ---- Growth: whether one stack's memory rises (growth/rise.cpp).

// Two stretches that keep blocks may be the set-up and the last step.
constexpr size_t kFewestKeepingStretches = 3;
// With fewer stretches, ragged sizes can look like a climb, or like a level total, by chance.
constexpr int kFewestStretchesForClimb = 6;
constexpr size_t kFewestStretchesForLevel = 8;
// Of the span of the kept blocks. A longer hole means a few things that were each made once.
constexpr Share kLongHole{2, 3};
// A steady leak has half of its stretches in the later half; a cache, fewer than one in this many.
constexpr int kSlowedOneIn = 5;
// A leak that strikes at random times can seem to slow down by chance, but seldom by this much.
constexpr double kStandardDeviations = 2;
// Of what the ages or the block count predict. Below this, the bytes held are not really rising.
constexpr uint64_t kRisesByOneIn = 4;
// A cache has levelled off if its last quarter gains this many times less than its second, and all.
constexpr double kLevelledAgainstSecondQuarter = 3;
constexpr double kLevelledAgainstAll = 20;
// Of a stack's stretches. A queue has blocks left of only the last few; a leak, of more than this.
constexpr Share kManyStretches{1, 3};
// Of a stack's calls. A block that a larger one replaces lives for a few calls, and not this many.
constexpr Share kLongLife{1, 4};

// ---- Growth: whether a rise is a leak (growth/judge.cpp).

// Ages have no noise, so this only has to let pass a list of scalars, such as each step's loss.
constexpr uint64_t kSmallestLeak = kMiB;
// Of all that leaks. A line below this and below kSmallestLeak is not listed.
constexpr Share kListedLeak{1, 20};
// Of a stack's leak. A census that saw less under a plain variable may have seen only one step.
constexpr Share kLeakSeen{1, 4};
// Of the peak. Less is not worth a word in a minor loop, such as a last evaluation.
constexpr Share kNotable{1, 50, 32 * kMiB};
// Of all bytes ever allocated. A loop with this much is the job's main work.
constexpr Share kMainWork{1, 4};
// Of what a loop allocates. A step frees nearly all that it makes; a loader keeps at least this.
constexpr Share kKeptByLoader{1, 4};
constexpr Share kKeptByPureFill{99, 100};
// Fewer calls of a stack may be the items of a list, and not the steps of a loop.
constexpr uint64_t kFewestCalls = 6;
// A line such as loss = f(model(x.cuda())).mean() allocates and frees a dozen times by itself.
constexpr uint64_t kMostEventsOfLine = 16;
// One forward() may run a line for each of its experts. More calls come from a loop around it.
constexpr uint64_t kMostCallsInModule = 64;
// Fewer stretches show no pace.
constexpr size_t kFewestRisingStretches = 4;
// Of a loop's steps. A rise that begins later than this after the warm-up has no rate for a step.
constexpr Share kLateStart{1, 8};
// Two phases of training may both be warm-up.
constexpr size_t kFewestPhases = 3;
// Microseconds in which a Python with a framework loaded shuts down. That is no pause in its work.
constexpr uint64_t kShutdown = 1'000'000;
// Data that is held this many times as long as it took to load was loaded to be used.
constexpr uint64_t kHeldForUse = 4;
// Of the time that a fill took. If the job ends sooner after it, the fill was its last loop.
constexpr Share kHeldAfterFill{1, 4};
// A pause separates two loads if it has this share of the bytes, and no other is nearly as long.
constexpr Share kLonePause{1, 4};
// Libraries load their kernels late, which adds up to some hundreds of MiB in a healthy job.
constexpr uint64_t kSmallestOverheadLeak = 256 * kMiB;

// ---- Out of memory.

// Of the card, or of the job's part. Less is no cause, even if it would cover the shortfall.
constexpr Share kOomCause{1, 10, 1};
// Of what is in use. A variable that keeps less is not named in a verdict or a summary.
constexpr Share kNamedRetainer{1, 10, 1};
// Of the card. A job that uses more has itself to shrink, whatever its neighbours hold.
constexpr Share kFillsCard{2, 3};
// Of the card. With no more than this free, it is called full.
constexpr Share kFullCard{1, 10};
// Of the cache. The blocks that pin this much are named; the rest is in many small gaps.
constexpr Share kExplainedCache{8, 10};
// Of what is in use. With activations below this, a smaller batch would not help much.
constexpr Share kFewActivations{1, 5};
// Of the weights. Full training has as much again in gradients; LoRA has next to none.
constexpr Share kMuchTrainingState{1, 2};
// Of what is in use. What follows the failed request is unknown, so --spill needs this to spare.
constexpr Share kSpillMargin{1, 4};
// More than any context and its kernels have been seen to take, so the rest is another process's.
constexpr uint64_t kMostOverhead = 3072 * kMiB;
// A pool may report a request as it rounded it, by up to one segment.
constexpr uint64_t kMostRounding = 20 * kMiB;
// Microseconds. The card is read right after an OOM, so a later reading belongs to another OOM.
constexpr uint64_t kCardReadWithin = 2'000'000;

// ---- The run as a whole.

// More than a bare context takes, so with no allocation seen, some were missed.
constexpr uint64_t kMostBareFootprint = 1200 * kMiB;
// Of the median rank's peak. Ranks differ a little through their shards and batches.
constexpr Share kOutlierRank{1, 20, kMiB};

}  // namespace vramtap::tools::threshold
