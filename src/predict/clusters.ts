/** Groups texts by spherical k-means over TF-IDF vectors of hashed terms. */
import { z } from 'zod';
import { Random } from '../base/random.js';
import { MAX_TERMS, readTerms, slotOf } from './terms.js';

const TERM_BITS = 13;
const TERMS = 2 ** TERM_BITS;
/** A centre keeps only its heaviest terms, so that finding the nearest one stays quick. */
const TERMS_PER_CENTRE = 40;
const ROUNDS = 4;
/** CacheWise's threshold: a text less like every centre than this belongs to no cluster. */
const MIN_COSINE = 0.3;
export const MAX_CLUSTERS = 1000;

const vectorSchema = z
  .object({
    terms: z
      .array(
        z
          .int()
          .min(0)
          .max(TERMS - 1),
      )
      .max(TERMS),
    weights: z.array(z.number().min(0).max(100)),
  })
  .refine(
    ({ terms, weights }) => terms.length === weights.length,
    'needs one weight for each term',
  );
type Vector = z.infer<typeof vectorSchema>;

export const clustersSchema = z.object({
  idf: vectorSchema,
  centres: z.array(vectorSchema).max(MAX_CLUSTERS),
});
export type SavedClusters = z.infer<typeof clustersSchema>;

// Scratch space. `sums` is all zeros between calls.
const found = new Int32Array(MAX_TERMS);
const sums = new Float64Array(TERMS);
const cosines = new Float64Array(MAX_CLUSTERS);

/** Immutable once fitted. */
export class Clusters {
  private readonly idf = new Float32Array(TERMS);
  private readonly centres: Centres;

  constructor(readonly saved: SavedClusters) {
    const { terms, weights } = saved.idf;
    for (let i = 0; i < terms.length; i++) this.idf[terms[i]] = weights[i];
    this.centres = new Centres(saved.centres);
  }

  /** Fits at most `count` clusters; fewer where the texts are too much alike. */
  static fit(texts: readonly string[], count: number): Clusters {
    const copies = new Map<string, number>();
    for (const text of new Random(42).shuffle([...texts])) {
      copies.set(text, (copies.get(text) ?? 0) + 1);
    }
    const idf = inverseFrequencies(copies, texts.length);
    const points = [...copies]
      .map(([text, mass]) => ({ vector: vectorOf(text, idf), mass }))
      .filter(({ vector }) => vector.terms.length > 0);
    let centres = points.slice(0, count).map(({ vector }) => vector);
    for (let round = 0; round < ROUNDS; round++) {
      const index = new Centres(centres);
      const members = centres.map((): Point[] => []);
      for (const point of points) members[index.nearest(point.vector, 0)]?.push(point);
      centres = members.filter((list) => list.length > 0).map(centreOf);
    }
    const terms = [...idf.keys()].filter((term) => idf[term] > 0);
    return new Clusters({
      idf: { terms, weights: terms.map((term) => short(idf[term])) },
      centres,
    });
  }

  /** The index of the text's cluster, or -1. */
  of(text: string): number {
    return this.centres.nearest(vectorOf(text, this.idf), MIN_COSINE);
  }
}

interface Point {
  readonly vector: Vector;
  readonly mass: number;
}

/** An inverted index: the centres that hold term t lie from `first[t]` up to `first[t + 1]`. */
class Centres {
  private readonly count: number;
  private readonly first = new Int32Array(TERMS + 1);
  private readonly centre: Int32Array;
  private readonly weight: Float64Array;

  constructor(centres: readonly Vector[]) {
    const { first } = this;
    this.count = centres.length;
    for (const { terms } of centres) for (const term of terms) first[term]++;
    for (let term = 1; term <= TERMS; term++) first[term] += first[term - 1];
    this.centre = new Int32Array(first[TERMS]);
    this.weight = new Float64Array(first[TERMS]);
    for (const [index, { terms, weights }] of centres.entries()) {
      for (let i = 0; i < terms.length; i++) {
        const place = --first[terms[i]];
        this.centre[place] = index;
        this.weight[place] = weights[i];
      }
    }
  }

  /** -1 if no cosine is above `least`. */
  nearest({ terms, weights }: Vector, least: number): number {
    const { first, centre, weight } = this;
    for (let i = 0; i < terms.length; i++) {
      const own = weights[i];
      const end = first[terms[i] + 1];
      for (let at = first[terms[i]]; at < end; at++) cosines[centre[at]] += own * weight[at];
    }
    let best = -1;
    let highest = least;
    for (let index = 0; index < this.count; index++) {
      if (cosines[index] > highest) {
        best = index;
        highest = cosines[index];
      }
      cosines[index] = 0;
    }
    return best;
  }
}

/** Zero for a term that was seen only once: it can tie no two texts together. */
function inverseFrequencies(copies: Map<string, number>, total: number): Float32Array {
  const holders = new Float32Array(TERMS);
  const lastText = new Int32Array(TERMS);
  let serial = 0;
  for (const [text, mass] of copies) {
    serial++;
    for (let i = readTerms(text, found) - 1; i >= 0; i--) {
      const term = slotOf(found[i], TERM_BITS);
      if (lastText[term] !== serial) holders[term] += mass;
      lastText[term] = serial;
    }
  }
  return holders.map((count) => (count > 1 ? 1 + Math.log((1 + total) / (1 + count)) : 0));
}

function vectorOf(text: string, idf: Float32Array): Vector {
  const terms: number[] = [];
  for (let i = readTerms(text, found) - 1; i >= 0; i--) {
    const term = slotOf(found[i], TERM_BITS);
    if (idf[term] === 0) continue;
    if (sums[term] === 0) terms.push(term);
    sums[term] += idf[term];
  }
  return takeUnitVector(terms);
}

function centreOf(points: readonly Point[]): Vector {
  const terms: number[] = [];
  for (const { vector, mass } of points) {
    for (let i = 0; i < vector.terms.length; i++) {
      if (sums[vector.terms[i]] === 0) terms.push(vector.terms[i]);
      sums[vector.terms[i]] += mass * vector.weights[i];
    }
  }
  terms.sort((a, b) => sums[b] - sums[a]);
  for (const term of terms.splice(TERMS_PER_CENTRE)) sums[term] = 0;
  return { terms, weights: takeUnitVector(terms).weights.map(short) };
}

/** Moves the terms' weights out of `sums`, scaled to length 1. */
function takeUnitVector(terms: number[]): Vector {
  let squares = 0;
  for (let i = 0; i < terms.length; i++) squares += sums[terms[i]] * sums[terms[i]];
  const scale = 1 / Math.sqrt(squares);
  const weights: number[] = [];
  for (let i = 0; i < terms.length; i++) {
    weights.push(sums[terms[i]] * scale);
    sums[terms[i]] = 0;
  }
  return { terms, weights };
}

/** Four decimals keep a model file small. */
function short(weight: number): number {
  return Math.round(weight * 1e4) / 1e4;
}
