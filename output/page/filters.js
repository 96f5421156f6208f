// The filters in force: those that the page was written with, the reader's, and whether they leave anything.

import {byId, inputById} from './dom.js';
import {counted} from './figures.js';
import {FILTERS, isHidable} from './model.js';

/** @import {Model} from './model.js' */
/** @import {Thread} from './profile.js' */

/**
 * As --thread takes them. A row that is no real thread goes by its name.
 * @param {Thread[]} threads
 */
function threadList(threads) {
    const tids = new Set(threads.map(({tid}) => tid).filter(Boolean).sort((a, b) => a - b));
    const ranges = [...tids].filter((tid) => !tids.has(tid - 1)).map((first) => {
        let last = first;
        while (tids.has(last + 1)) last++;
        return last > first ? `${first}-${last}` : first;
    });
    const names = threads.filter(({tid}) => !tid).map(({name}) => `'${name.replaceAll("'", "'\\''")}'`);
    return [...ranges, ...new Set(names)].join(',');
}

/**
 * The options that give these figures on the command line. The reader can only narrow what the page holds, so each
 * of the reader's takes the place of the one that the page was written with.
 * @param {Model} model
 */
function filterOptions(model) {
    const {profile, choices: {metric, span, states, withIdle}} = model;
    const threads = model.namedThreads();
    const isPart = profile.written.options.some((option) => option.startsWith('--time '));
    const clamp = (/** @type {number} */ ns) => (isPart ? Math.max(profile.fromNs, Math.min(profile.toNs, ns)) : ns);
    // A comparison goes by the wait, not by the thread.
    const noIdle = profile.comparison?.isNoIdle === false ? '# and no idle waits' : '--no-idle';
    const options = [
        `--metric ${metric}`,
        ...profile.written.options,
        span ? `--time ${clamp(span.fromNs) / 1e9}s..${clamp(span.toNs) / 1e9}s` : '',
        threads ? `--thread ${threadList(threads.map((thread) => profile.threads[thread]))}` : '',
        states.size > 0 ? `--state ${[...states].map((state) => profile.states[state].name).join(',')}` : '',
        !threads && !withIdle && profile.threads.some(isHidable) ? noIdle : '',
    ].filter(Boolean);
    return [...new Map(options.map((option) => [option.split(' ')[0], option])).values()];
}

/** @param {Model} model */
function watchIdleThreads(model) {
    const {threads} = model.profile;
    const idleCount = threads.filter(isHidable).length;
    const box = inputById('with-idle');
    byId('idle').hidden = idleCount === 0;
    byId('idle-count').textContent = `Show ${model.before ? 'idle threads' : counted(idleCount, 'idle thread')}`;
    // A comparison has no timeline to stand beside.
    if (model.before) byId('side').after(byId('idle'));
    model.watch(['withIdle'], () => (box.checked = model.choices.withIdle));
    box.addEventListener('change', () => {
        const picked = [...model.choices.threads].filter((thread) => !isHidable(threads[thread]));
        model.change({withIdle: box.checked, threads: new Set(picked)});
    });
}

/** @param {Model} model */
export function startFilters(model) {
    byId('written').textContent = model.profile.written.note;
    watchIdleThreads(model);
    byId('clear').addEventListener('click', () => model.clearFilters());
    model.watch(FILTERS, () => {
        const {metric, span, threads, states} = model.choices;
        const options = filterOptions(model);
        const amount = {wall: 'samples', cpu: 'CPU time', wait: 'waiting'}[metric] ?? metric;
        const nothing = options.length > 1 ? `These filters leave no ${amount}.` : `The run has no ${amount}.`;
        byId('filters').textContent = options.join(' ');
        byId('nothing').textContent = model.now.ns || model.before?.ns ? '' : nothing;
        byId('clear').hidden = !span && threads.size + states.size === 0;
    });
}
