// The head of the page: what was profiled, the verdict, the totals, and the filters in force.

import {button, byId, element, fill, inputById, swatch} from './dom.js';
import {changeFigure, counted, events, percent, seconds, timeFigure} from './figures.js';
import {FILTERS} from './model.js';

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
function showRun({title, subtitles, verdict, facts}) {
    document.title = `${title} · stakeout`;
    byId('title').textContent = title;
    byId('subtitles').textContent = subtitles.join(' · ');
    const [headline, ...evidence] = verdict.trimEnd().split('\n');
    fill(byId('verdict'), verdict ? [element('b', {}, headline), evidence.join('\n')] : []);
    byId('facts').textContent = facts.join('\n').trimEnd();
    byId('runs').textContent = facts.filter((line) => /^(Before|After|Load) /.test(line)).join('\n');
}

/**
 * @param {Model} model
 * @param {string} metric
 * @param {(figures: Figures) => number} total
 * @param {Speller} spell
 */
function showTotal({now, before}, metric, total, spell) {
    const figure = (/** @type {Figures} */ figures) => timeFigure(total(figures), spell(total(figures)));
    fill(byId(`total-${metric}`), before
        ? [figure(before), ' → ', figure(now), changeFigure(total(before), total(now), false, spell)]
        : [figure(now)]);
}

/** @param {Model} model */
function showTotals(model) {
    for (const [metric, total] of TOTALS) showTotal(model, metric, total, seconds);
    model.profile.counters.forEach((name, counter) => showTotal(model, name, ({counts}) => counts[counter], events));
}

/**
 * The bar of states and its legend, whose entries are filters.
 * @param {Model} model
 */
function watchStates(model) {
    const entries = model.profile.states.map(({name, words}, state) => {
        const colour = `var(--state-${name})`;
        const share = element('span', {class: 'faint'});
        const entry = button({value: name, hidden: ''}, () => model.toggle('states', state),
            swatch(colour), words, share);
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
            entry.hidden &&= segment.hidden;
            entry.title = seconds(byState[state]);
            entry.setAttribute('aria-pressed', String(model.choices.states.has(state)));
            share.textContent = percent(byState[state], total);
            segment.style.width = `${(100 * byState[state]) / total}%`;
        });
    });
}

/**
 * The options that give these figures on the command line.
 * @param {Model} model
 */
function filterOptions({profile, choices: {span, threads, states, withIdle}}) {
    return [
        span && `--time ${span.fromNs / 1e9}s..${span.toNs / 1e9}s`,
        threads.size > 0 && `--thread ${[...threads].map((thread) => profile.threads[thread].tid).join(',')}`,
        states.size > 0 && `--state ${[...states].map((state) => profile.states[state].name).join(',')}`,
        !withIdle && profile.threads.some(({idle}) => idle) && '--no-idle',
    ].filter(Boolean).join(' ');
}

/** @param {Model} model */
function watchIdleThreads(model) {
    const {threads} = model.profile;
    const idleCount = threads.filter(({idle}) => idle).length;
    const box = inputById('with-idle');
    byId('idle').hidden = idleCount === 0;
    byId('idle-count').textContent = `Show ${model.before ? 'idle threads' : counted(idleCount, 'idle thread')}`;
    // A comparison has no timeline to stand beside.
    if (model.before) byId('side').after(byId('idle'));
    box.checked = model.choices.withIdle;
    box.addEventListener('change', () => {
        const picked = [...model.choices.threads].filter((thread) => !threads[thread].idle);
        model.change({withIdle: box.checked, threads: new Set(picked)});
    });
}

/** @param {Model} model */
export function startSummary(model) {
    showRun(model.profile);
    byId('metric').append(...model.profile.counters.map((name) => element('button',
        {value: name, title: `The count of ${name}`}, name, element('span', {id: `total-${name}`}))));
    watchStates(model);
    watchIdleThreads(model);
    byId('clear').addEventListener('click', () => model.clearFilters());
    model.watch(FILTERS, () => {
        const {span, threads, states} = model.choices;
        showTotals(model);
        byId('filters').textContent = filterOptions(model);
        byId('clear').hidden = !span && threads.size + states.size === 0;
    });
}
