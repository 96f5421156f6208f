// The profile that output/page/data.c packed into the page.

/** @typedef {string} Metric 'wall', 'cpu', 'wait' or the name of a counter */

/**
 * @typedef {object} Label what a table has a row for, and a flame graph a box
 * @property {string} name
 * @property {string[]} parts of the name: its scope, the function's own name, and the rest
 * @property {string} module
 * @property {string} colour
 * @property {string} [fullName]
 * @property {string} [place] its file and line
 * @property {Listing[]} [listings]
 */

/**
 * @typedef {[path: number, depth: number, step: number][]} BoxChanges each holds from that box on, for as long as
 *     the same paths pass. The step picks the colour
 */

/**
 * @typedef {object} RealChanges those of one metric that are beyond noise, and the program's own
 * @property {number[]} exclusive labels, in order
 * @property {number[]} inclusive
 * @property {BoxChanges} top-down
 * @property {BoxChanges} inverted
 */

/**
 * @typedef {object} Comparison
 * @property {string[]} colours from the largest loss to the largest gain
 * @property {boolean} needsIdle leaving out the idle threads would hide a change, or everything
 * @property {boolean} isNoIdle leaving them out is just what --no-idle does
 * @property {Record<Metric, RealChanges>} changes
 * @property {Record<Metric, RealChanges>} [changesWithoutIdle] where those differ
 */

/**
 * @typedef {object} Listing annotated source or disassembly
 * @property {'source' | 'disassembly'} kind
 * @property {string[]} notes
 * @property {ListingRow[]} rows
 */

/**
 * @typedef {object} ListingRow
 * @property {string} text
 * @property {string} [at] a line number or an address; without it, the row is a heading
 * @property {number[]} [sites] whose time is this row's
 */

/**
 * @typedef {object} Thread
 * @property {number} tid
 * @property {string} name
 * @property {string} process
 * @property {boolean} idle it stayed in one wait
 * @property {number} involvement in the verdict: 2 for a cause, 1 for its other threads, otherwise 0
 * @property {boolean} earlier it belongs to the first run of a comparison
 * @property {number} scale the factor from its nanoseconds to the page's unit
 * @property {number} sampleCount
 * @property {number} countCount
 */

/**
 * @typedef {object} Description
 * @property {string} title
 * @property {string[]} subtitles
 * @property {string} verdict
 * @property {string} dump the text of one that `dump` or `watch` took, or ''
 * @property {string[]} facts lines about the run, as the terminal shows them
 * @property {Metric} metric
 * @property {string[]} counters
 * @property {{instructions: number, cycles: number, fewestSamples: number}} [ipc] the first two are counters
 * @property {number} fromNs
 * @property {number} toNs
 * @property {{note: string, options: string[]}} written the filters that the page was written with
 * @property {Comparison | null} comparison
 * @property {{name: string, colour: string}[]} legend
 * @property {string} rootColour
 * @property {{name: string, words: string, kept: boolean}[]} states
 * @property {Thread[]} threads
 * @property {Label[]} labels
 * @property {number[]} siteLabels a site is a label at one address
 * @property {number[]} siteLocations equal for a function and the calls that are inlined at one address of it
 * @property {number} pathCount
 * @property {number} stepCount
 */

/**
 * @typedef {object} Paths path p has the steps from starts[p] up to starts[p + 1], root first
 * @property {number} count
 * @property {Uint32Array} starts
 * @property {Uint32Array} sites by step
 * @property {Uint32Array} labels by step
 */

/** @typedef {ReturnType<typeof readSamples>} Samples */
/** @typedef {ReturnType<typeof readCounts>} Counts */
/** @typedef {Description & {paths: Paths, samples: Samples, counts: Counts}} Profile */

/** Reads whole numbers of seven bits a byte, lowest first. */
class NumberReader {
    /** @param {Uint8Array} bytes */
    constructor(bytes) {
        this.bytes = bytes;
        this.at = 0;
    }

    next() {
        let value = 0;
        for (let unit = 1; ; unit *= 128) {
            const byte = this.bytes[this.at++];
            value += (byte & 127) * unit;
            if (!(byte & 128)) return value;
        }
    }

    /** The sign is in the lowest bit. */
    nextSigned() {
        const value = this.next();
        return value % 2 ? (value + 1) / -2 : value / 2;
    }
}

/**
 * @param {NumberReader} reader
 * @param {Description} description
 * @returns {Paths}
 */
function readPaths(reader, {pathCount, stepCount, siteLabels}) {
    const starts = new Uint32Array(pathCount + 1);
    const sites = new Uint32Array(stepCount);
    const labels = new Uint32Array(stepCount);
    for (let path = 0, step = 0; path < pathCount; path++) {
        for (starts[path + 1] = step + reader.next(); step < starts[path + 1]; step++) {
            sites[step] = reader.next();
            labels[step] = siteLabels[sites[step]];
        }
    }
    return {count: pathCount, starts, sites, labels};
}

/**
 * Thread t has the samples from starts[t] up to starts[t + 1], in order of time.
 * @param {NumberReader} reader
 * @param {Description} description
 */
function readSamples(reader, {threads}) {
    const sampleCount = threads.reduce((sum, thread) => sum + thread.sampleCount, 0);
    const starts = new Uint32Array(threads.length + 1);
    const path = new Uint32Array(sampleCount);
    const state = new Uint8Array(sampleCount);
    const [timeNs, spanNs, wallNs, cpuNs] = [0, 0, 0, 0].map(() => new Float64Array(sampleCount));
    for (let thread = 0, i = 0; thread < threads.length; thread++) {
        let [end, wall, cpu] = [0, 0, 0];
        for (starts[thread + 1] = i + threads[thread].sampleCount; i < starts[thread + 1]; i++) {
            path[i] = reader.next();
            state[i] = reader.next();
            timeNs[i] = end + reader.nextSigned();
            spanNs[i] = reader.next();
            end = timeNs[i] + spanNs[i];
            wallNs[i] = wall += reader.nextSigned();
            cpuNs[i] = cpu += reader.nextSigned();
        }
    }
    return {starts, path, state, timeNs, spanNs, wallNs, cpuNs};
}

/**
 * The samples of counters. Thread t has those from starts[t] up to starts[t + 1], in no order.
 * @param {NumberReader} reader
 * @param {Description} description
 */
function readCounts(reader, {threads}) {
    const length = threads.reduce((sum, thread) => sum + thread.countCount, 0);
    const starts = new Uint32Array(threads.length + 1);
    const path = new Uint32Array(length);
    const counter = new Uint8Array(length);
    const [timeNs, events, samples] = [0, 0, 0].map(() => new Float64Array(length));
    for (let thread = 0, i = 0; thread < threads.length; thread++) {
        let time = 0;
        for (starts[thread + 1] = i + threads[thread].countCount; i < starts[thread + 1]; i++) {
            path[i] = reader.next();
            counter[i] = reader.next();
            timeNs[i] = time += reader.nextSigned();
            events[i] = reader.next();
            samples[i] = reader.next();
        }
    }
    return {starts, path, counter, timeNs, events, samples};
}

/**
 * @param {string} base64 gzip of a line of JSON, then the paths, the samples and the counts as numbers
 * @returns {Promise<Profile>}
 */
export async function unpackProfile(base64) {
    const text = atob(base64);
    const packed = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
    const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream('gzip'));
    const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
    const lineEnd = bytes.indexOf(10);
    /** @type {Description} */
    const description = JSON.parse(new TextDecoder().decode(bytes.subarray(0, lineEnd)));
    for (const label of description.labels) label.name = label.parts.join('');
    const reader = new NumberReader(bytes.subarray(lineEnd + 1));
    return {
        ...description,
        paths: readPaths(reader, description),
        samples: readSamples(reader, description),
        counts: readCounts(reader, description),
    };
}
