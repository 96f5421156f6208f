// Numbers, spelled as output/figures.c spells them for the terminal.

import {element} from './dom.js';

/**
 * @param {number} ns
 * @param {number} largestNs the largest time beside it; they all get the same decimals
 */
export function seconds(ns, largestNs = ns) {
    const largest = Math.abs(largestNs);
    const decimals = 1 + Number(largest < 1e12) + Number(largest < 0.95e9 && largest !== 0);
    const units = Math.round(Math.abs(ns / 1e9) * 10 ** decimals);
    if (ns > 0 && units === 0) return `<${(10 ** -decimals).toFixed(decimals)}s`;
    return `${((Math.sign(ns) * units) / 10 ** decimals).toFixed(decimals)}s`;
}

/** @typedef {(amount: number, largest?: number) => string} Speller */

/** @type {Speller} */
export function events(count) {
    if (count < 99999.5) {
        const decimals = count < 99.995 && Math.abs(count - Math.round(count)) > 1e-6 ? 2 : 0;
        return count.toLocaleString('en-US', {minimumFractionDigits: decimals, maximumFractionDigits: decimals});
    }
    let [rest, unit] = [count / 1000, 0];
    for (; rest >= 999.5; unit++) rest /= 1000;
    return rest.toFixed(Number(rest < 9.995) + Number(rest < 99.95)) + 'kMGTPE'[unit];
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
    if (part <= 0 || whole <= 0) return '0%';
    const share = (100 * part) / whole;
    if (share < 0.05) return '<0.1%';
    return `${share.toFixed(share < 99.95 ? 1 : 0)}%`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
    return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

/**
 * @param {number} amount
 * @param {Speller} spell
 */
export function signed(amount, spell) {
    const size = spell(Math.abs(amount));
    if (amount === 0 || size.startsWith('<')) return spell === seconds ? '0s' : '0';
    return (amount > 0 ? '+' : '-') + size;
}

/**
 * @param {number} before
 * @param {number} after
 */
export function ratio(before, after) {
    if (before === 0) return after === 0 ? '' : 'new';
    return after === 0 ? 'gone' : `${(after / before).toFixed(2)}×`;
}

/**
 * An element that shows an amount, and carries its exact value.
 * @param {number} ns
 * @param {string} text
 */
export function timeFigure(ns, text) {
    return element('data', {value: ns, class: ns ? 'figure' : 'figure faint'}, ns ? text : '-');
}

/**
 * A time and its share, over a bar of that length.
 * @param {number} ns
 * @param {number} totalNs
 * @param {Speller} spell
 */
export function shareFigure(ns, totalNs, spell) {
    const share = element('span', {class: 'figure faint'}, ns > 0 && percent(ns, totalNs));
    return element('span', {class: 'share', style: `--share: ${ns / totalNs || 0}`},
        timeFigure(ns, spell(ns, totalNs)), share);
}

/**
 * The difference of two times, and their ratio.
 * @param {number} before
 * @param {number} after
 * @param {boolean | undefined} real undefined where that was not tested
 * @param {Speller} spell
 */
export function changeFigure(before, after, real, spell) {
    const direction = after > before ? 'grown' : 'shrunk';
    return element('span', {class: `share ${real === undefined ? '' : real ? direction : 'faint'}`},
        timeFigure(after - before, signed(after - before, spell)),
        element('span', {class: 'figure'}, ratio(before, after)));
}
