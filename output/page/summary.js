// The head of the page: what was profiled, the verdict, the totals and the states.

import {button, byId, element, fill, swatch} from './dom.js';
import {changeFigure, events, percent, seconds, timeFigure} from './figures.js';
import {FILTERS} from './model.js';
import {functionName} from './names.js';

/** @import {Speller} from './figures.js' */
/** @import {Figures, Model} from './model.js' */
/** @import {Profile} from './profile.js' */
/** @import {Totals} from './sums.js' */

/** @type {[string, (totals: Totals) => number][]} */
const TOTALS = [
    ['wall', ({wallNs}) => wallNs],
    ['cpu', ({cpuNs}) => cpuNs],
    ['wait', ({wallNs, cpuNs}) => wallNs - cpuNs],
];

/** @param {Profile} profile */
function showRun({title, subtitles, verdict, dump, facts}) {
    document.title = `${title} · stakeout`;
    byId('title').textContent = title;
    byId('subtitles').textContent = subtitles.join(' · ');
    const [headline, ...evidence] = verdict.trimEnd().split('\n');
    fill(byId('verdict'), verdict ? [element('b', {}, headline), evidence.join('\n')] : []);
    byId('dump').hidden = !dump;
    byId('dump-text').textContent = dump;
    byId('facts').textContent = facts.join('\n').trimEnd();
    byId('runs').textContent = facts.filter((line) => /^(Before|After|Load) /.test(line)).join('\n');
}

/**
 * @param {Model} model
 * @param {string} metric
 * @param {(figures: Figures) => number} total
 * @param {Speller} spell
 */
function showTotal(model, metric, total, spell) {
    const {now, before} = model;
    const real = model.realChanges(metric)?.['top-down'].some(([, depth]) => depth === 0);
    const figure = (/** @type {Figures} */ figures) => timeFigure(total(figures), spell(total(figures)));
    fill(byId(`total-${metric}`), before
        ? [figure(before), ' → ', figure(now), changeFigure(total(before), total(now), real, spell)]
        : [figure(now)]);
}

/** @param {Model} model */
function showTotals(model) {
    for (const [metric, total] of TOTALS) showTotal(model, metric, total, seconds);
    model.profile.counters.forEach((name, counter) => showTotal(model, name, ({counts}) => counts[counter], events));
}

/**
 * The functions that really gained and lost the most. Callers share in every change, so inclusive time counts only
 * for a function that is new or gone.
 * @param {Model} model
 * @param {Figures} before
 */
function showLargestChanges(model, before) {
    const {now, spell, profile: {labels}} = model;
    const changes = /** @type {const} */ (['exclusive', 'inclusive'])
        .flatMap((sum) => (model.realChanges()?.[sum] ?? [])
            .map((label) => ({label, from: before[sum][label], to: now[sum][label]}))
            .filter(({from, to}) => sum === 'exclusive' || from === 0 || to === 0))
        .sort((a, b) => Math.abs(b.to - b.from) - Math.abs(a.to - a.from));
    const [gain, loss] = [1, -1].map((sign) => changes.find(({from, to}) => Math.sign(to - from) === sign));
    const buttons = changes.filter((change) => change === gain || change === loss).map(({label, from, to}) => {
        const open = () => {
            model.change({label, trail: []});
            byId('details').scrollIntoView({block: 'nearest'});
        };
        return button({}, open, functionName(labels[label]), changeFigure(from, to, true, spell));
    });
    const words = buttons.length > 0 ? 'Largest changes' : 'No function’s own figure has really changed.';
    fill(byId('largest'), [element('span', {class: 'faint'}, words), ...buttons]);
}

/**
 * The bar of states and its legend, whose entries are filters.
 * @param {Model} model
 */
function watchStates(model) {
    const entries = model.profile.states.map(({name, words, kept}, state) => {
        const colour = `var(--state-${name})`;
        const share = element('span', {class: 'faint'});
        const entry = button({value: name, hidden: ''}, () => model.toggleState(state),
            swatch(colour), words, share);
        // A page of running threads has time spent waiting for a CPU, but no such samples to pick.
        entry.disabled = !kept;
        return {share, entry, segment: element('i', {style: `background: ${colour}`})};
    });
    fill(byId('state-bar'), entries.map(({segment}) => segment));
    fill(byId('states'), entries.map(({entry}) => entry));
    model.watch(FILTERS, () => {
        const {byState} = model.now;
        const total = byState.reduce((a, b) => a + b);
        entries.forEach(({share, entry, segment}, state) => {
            segment.hidden = byState[state] === 0;
            // Once shown it stays, or the page would jump while a span is dragged.
            entry.hidden &&= segment.hidden && !model.choices.states.has(state);
            entry.title = seconds(byState[state]);
            entry.setAttribute('aria-pressed', String(model.choices.states.has(state)));
            share.textContent = percent(byState[state], total);
            segment.style.width = `${(100 * byState[state]) / total}%`;
        });
    });
}

/** @param {Model} model */
export function startSummary(model) {
    showRun(model.profile);
    byId('metric').append(...model.profile.counters.map((name) => element('button',
        {value: name, title: `The count of ${name}`}, name, element('span', {id: `total-${name}`}))));
    watchStates(model);
    model.watch(FILTERS, () => {
        showTotals(model);
        if (model.before) showLargestChanges(model, model.before);
    });
}
