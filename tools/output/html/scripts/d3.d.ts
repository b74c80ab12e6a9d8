// Distributions package d3 without its types.
declare const d3: any;
