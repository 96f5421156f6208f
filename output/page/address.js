// Keeps the reader's choices in the address, after its "#", so that Back, reload and a shared link work. Anyone can
// write an address, so a value only ever picks from what the profile has.

import {threadKey, threadsByKey} from './model.js';

/** @import {Choices, Model} from './model.js' */
/** @import {Profile} from './profile.js' */
/** @import {Span} from './sums.js' */

/**
 * @template Value
 * @typedef {object} Codec
 * @property {(value: Value) => string[]} encode
 * @property {(texts: string[]) => Value | undefined} decode gets at least one text
 */

/** Safari refuses more than 100 changes of the address in ten seconds. */
const REWRITE_MS = 200;

/** @type {Codec<string>} */
const TEXT = {encode: (text) => [text], decode: ([text]) => text};

/** @type {Codec<Span | null>} */
const SPAN = {
    encode: (span) => (span ? [`${span.fromNs / 1e9}..${span.toNs / 1e9}`] : []),
    decode: ([text]) => {
        const [fromNs, toNs] = text.split('..').map((number) => Math.round(Number(number) * 1e3) * 1e6);
        return fromNs >= 0 && fromNs < toNs && Number.isSafeInteger(toNs) ? {fromNs, toNs} : undefined;
    },
};

/**
 * @template Value
 * @param {Value[]} values
 * @returns {Codec<Value>}
 */
function oneOf(...values) {
    return {encode: (value) => [String(value)], decode: ([text]) => values.find((value) => String(value) === text)};
}

/**
 * Indexes into `names`. A name that comes again gets its number, after a tab, which no name has.
 * @param {string[]} names
 * @returns {{encode: (ids: Iterable<number>) => string[], decode: (texts: string[]) => number[]}}
 */
function listOf(names) {
    /** @type {Map<string, number>} */
    const counts = new Map();
    const unique = names.map((name) => {
        const count = counts.get(name) ?? 0;
        counts.set(name, count + 1);
        return count ? `${name}\t${count}` : name;
    });
    return {
        encode: (ids) => [...ids].map((id) => unique[id]),
        decode: (texts) => texts.map((text) => unique.indexOf(text)).filter((id) => id >= 0),
    };
}

/**
 * @param {string[]} names
 * @returns {Codec<Set<number>>}
 */
function setOf(names) {
    const {encode, decode} = listOf(names);
    return {encode, decode: (texts) => new Set(decode(texts))};
}

/**
 * Each choice's name in the address, and its codec.
 * @param {Profile} profile
 * @returns {{[Key in keyof Choices]: [string, Codec<Choices[Key]>]}}
 */
function addressFields({labels, threads, states, counters, paths, comparison}) {
    const functions = listOf(labels.map(({name}) => name));
    /** @type {Codec<never>} A comparison has no timeline, and no states. */
    const none = {encode: () => [], decode: () => undefined};
    const single = /** @type {<Value>(codec: Codec<Value>) => Codec<Value>} */ ((codec) => (comparison ? none : codec));
    return {
        metric: ['metric', oneOf('wall', 'cpu', 'wait', ...counters)],
        span: ['time', single(SPAN)],
        shownSpan: ['axis', single(SPAN)],
        threads: ['thread', single({
            encode: (picked) => [...new Set([...picked].map((thread) => threadKey(threads[thread])))],
            decode: (keys) => threadsByKey(threads, keys),
        })],
        states: ['state', single(setOf(states.map(({name}) => name)))],
        withIdle: ['idle', oneOf(true, false)],
        threadSearch: ['thread-search', TEXT],
        colouring: ['colour', oneOf('state', 'function')],
        order: ['order', oneOf('top-down', 'inverted')],
        side: ['widths', oneOf('both', 'before', 'after')],
        zoom: ['zoom', {
            encode: (place) => (place ? [`${place.path}.${place.depth}`] : []),
            decode: ([text]) => {
                const [path, depth] = text.split('.').map(Number);
                return /^\d+\.\d+$/.test(text) && path < paths.count ? {path, depth} : undefined;
            },
        }],
        search: ['search', TEXT],
        sort: ['sort', TEXT],
        reversed: ['reversed', oneOf(true, false)],
        label: ['function', {
            encode: (label) => functions.encode(label < 0 ? [] : [label]),
            decode: (texts) => functions.decode(texts)[0],
        }],
        trail: ['from', functions],
        tab: ['tab', oneOf('calls', 'source', 'disassembly')],
    };
}

export class Address {
    /** @type {unknown} that of the last change */
    gesture;
    /** The address that the current entry of the history is yet to get. */
    pending = '';
    timer = 0;

    /** @param {Model} model */
    constructor(model) {
        this.model = model;
        this.defaults = {...model.choices};
        this.fields = /** @type {[keyof Choices, [string, Codec<unknown>]][]} */ (
            Object.entries(addressFields(model.profile)));
        this.last = this.follow();
        addEventListener('popstate', () => (this.last = this.follow()));
        model.record = (gesture) => this.record(gesture);
    }

    /**
     * The fields in which `choices` differ from `others`.
     * @param {Record<string, unknown>} choices
     * @param {Choices} others
     */
    differing(choices, others) {
        return this.fields.filter(([key, [, {encode}]]) => (
            encode(choices[key]).join('\n') !== encode(others[key]).join('\n')));
    }

    spell() {
        const {choices} = this.model;
        return `#${new URLSearchParams(this.differing(choices, this.defaults)
            .flatMap(([key, [name, {encode}]]) => encode(choices[key]).map((text) => [name, text])))}`;
    }

    /** Takes the choices from the address, and returns our spelling of it. */
    follow() {
        const parameters = new URLSearchParams(location.hash.slice(1));
        const wanted = Object.fromEntries(this.fields.map(([key, [name, {decode}]]) => [key,
            (parameters.has(name) ? decode(parameters.getAll(name)) : undefined) ?? this.defaults[key]]));
        [this.gesture, this.pending] = [undefined, ''];
        const changed = this.differing(wanted, this.model.choices);
        this.model.apply(Object.fromEntries(changed.map(([key]) => [key, wanted[key]])));
        return this.spell();
    }

    /** @param {unknown} gesture */
    record(gesture) {
        const address = this.spell();
        if (address === this.last) return;
        if (gesture !== undefined && gesture === this.gesture) {
            this.pending = address;
            this.timer ||= setTimeout(() => this.rewrite(), REWRITE_MS);
        } else {
            this.rewrite();
            this.setAddress('pushState', address);
        }
        [this.gesture, this.last] = [gesture, address];
    }

    rewrite() {
        clearTimeout(this.timer);
        if (this.pending) this.setAddress('replaceState', this.pending);
        [this.timer, this.pending] = [0, ''];
    }

    /**
     * @param {'pushState' | 'replaceState'} method
     * @param {string} address
     */
    setAddress(method, address) {
        try {
            history[method](null, '', address);
        } catch (error) {
            // A preview in a sandbox has no address to change, and the page works without.
            if (!(error instanceof DOMException && error.name === 'SecurityError')) throw error;
        }
    }
}
