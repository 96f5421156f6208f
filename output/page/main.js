// Starts the views, and handles what belongs to the whole page: the metric, the fields, the theme and the keys.

import {Address} from './address.js';
import {Details} from './details.js';
import {byId, choice, inputById, onFieldKey, onKeys} from './dom.js';
import {startFilters} from './filters.js';
import {FlameGraph} from './flame.js';
import {Model} from './model.js';
import {unpackProfile} from './profile.js';
import {startSummary} from './summary.js';
import {FunctionTable} from './table.js';
import {Timeline} from './timeline.js';

/** @import {Metric} from './profile.js' */

/**
 * Follows the system's theme, until the reader picks the other.
 * @param {() => void} repaint
 */
function startTheme(repaint) {
    const system = matchMedia('(prefers-color-scheme: dark)');
    const apply = (/** @type {boolean} */ dark) => {
        document.documentElement.style.colorScheme = dark ? 'dark' : 'light';
        repaint();
    };
    system.addEventListener('change', () => apply(system.matches));
    byId('theme').addEventListener('click', () => {
        const {colorScheme} = document.documentElement.style;
        apply(colorScheme ? colorScheme === 'light' : !system.matches);
    });
}

/**
 * @param {Model} model
 * @param {FunctionTable} table
 */
function startFields(model, table) {
    const [functions, threads] = [inputById('search'), inputById('thread-search')];
    // The details follow the first match. When the search is cleared, the function that it led to stays.
    functions.addEventListener('input', () => {
        model.change({search: functions.value, ...(functions.value && {label: -1, trail: []})}, functions);
    });
    threads.addEventListener('input', () => model.change({threadSearch: threads.value}, threads));
    model.watch(['search'], () => (functions.value = model.choices.search));
    model.watch(['threadSearch'], () => (threads.value = model.choices.threadSearch));
    onFieldKey(functions, 'Enter', () => {
        table.list.visit(0);
        table.list.viewport.focus();
    });
    onFieldKey(functions, 'Escape', () => model.change({search: ''}));
    onFieldKey(threads, 'Escape', () => model.change({threadSearch: ''}));
    for (const field of [functions, threads, inputById('from'), inputById('to')]) {
        onFieldKey(field, 'Escape', () => field.blur());
    }
}

/**
 * @param {Model} model
 * @param {FlameGraph} flame
 */
function startKeys(model, flame) {
    const help = /** @type {HTMLDialogElement} */ (byId('help'));
    byId('show-help').addEventListener('click', () => help.showModal());
    help.addEventListener('keydown', (event) => event.stopPropagation());
    onKeys(document.body, {
        '/': () => inputById('search').select(),
        '1': () => model.change({metric: 'wall'}),
        '2': () => model.change({metric: 'cpu'}),
        '3': () => model.change({metric: 'wait'}),
        ...Object.fromEntries(model.profile.counters.map((metric, i) => [4 + i, () => model.change({metric})])),
        'i': () => model.change({order: model.choices.order === 'inverted' ? 'top-down' : 'inverted', zoom: null}),
        'c': () => model.change({colouring: model.choices.colouring === 'state' ? 'function' : 'state'}),
        'z': () => byId('zoom-span').click(),
        'T': () => inputById('thread-search').select(),
        't': () => byId('threads').focus(),
        'g': () => byId('flame').focus(),
        'f': () => byId('functions').focus(),
        'd': () => byId('theme').click(),
        '?': () => help.showModal(),
        'Escape': () => {
            if (model.choices.search || model.choices.threadSearch) model.change({search: '', threadSearch: ''});
            else if (flame.zoomed.parent) model.change({zoom: null});
            else model.clearFilters();
        },
    });
}

async function startPage() {
    const model = new Model(await unpackProfile(byId('profile').textContent ?? ''));
    byId('profile').remove();
    document.body.className = model.before ? 'comparison' : 'single';
    new Address(model);
    startSummary(model);
    startFilters(model);
    const showMetric = choice('metric', (/** @type {Metric} */ metric) => model.change({metric}));
    model.watch(['metric'], () => showMetric(model.choices.metric));
    const timeline = model.before ? null : new Timeline(model);
    const flame = new FlameGraph(model);
    const table = new FunctionTable(model);
    new Details(model);
    startFields(model, table);
    startKeys(model, flame);
    startTheme(() => {
        timeline?.recolour();
        flame.paint();
    });
}

startPage().catch((error) => {
    document.body.className = 'loading';
    byId('loading').textContent = `The file is damaged, or this browser is too old: ${error}`;
    throw error;
});
