// A scrolling list of any length, which builds only the rows in view. The arrow keys move through it.
// The style sheet gives the height of a row, as --row-px.

import {coalesced, element, fill, onKeys} from './dom.js';

/**
 * @typedef {object} ListSource
 * @property {(index: number) => HTMLElement} build
 * @property {(index: number) => void} [visit] called when the keys reach a row
 * @property {(index: number) => void} [press] called for Enter and the space bar
 */

export class LongList {
    rows = element('div', {class: 'rows', role: 'presentation'});
    notice = element('p', {class: 'notice faint'});
    count = 0;
    cursor = 0;
    /** The row that is to be scrolled into view, or -1. */
    revealed = -1;
    render = coalesced(() => this.measure());

    /**
     * @param {HTMLElement} viewport
     * @param {ListSource} source
     */
    constructor(viewport, source) {
        this.viewport = viewport;
        this.source = source;
        viewport.append(this.rows, this.notice);
        viewport.addEventListener('scroll', () => this.render());
        new ResizeObserver(() => this.render()).observe(viewport);
        const rowsInView = () => Math.floor(viewport.clientHeight / this.rowPx);
        const press = () => this.count > 0 && source.press?.(this.cursor);
        onKeys(viewport, {
            'ArrowDown': () => this.visit(this.cursor + 1),
            'ArrowUp': () => this.visit(this.cursor - 1),
            'PageDown': () => this.visit(this.cursor + rowsInView()),
            'PageUp': () => this.visit(this.cursor - rowsInView()),
            'Home': () => this.visit(0),
            'End': () => this.visit(this.count - 1),
            'Enter': press,
            ' ': press,
        });
    }

    get rowPx() {
        return Number(getComputedStyle(this.viewport).getPropertyValue('--row-px'));
    }

    /**
     * @param {number} count
     * @param {string} whyEmpty
     */
    show(count, whyEmpty = '') {
        this.notice.textContent = count > 0 ? '' : whyEmpty;
        this.count = count;
        this.cursor = Math.max(0, Math.min(this.cursor, count - 1));
        this.viewport.style.setProperty('--row-count', String(count));
        this.render();
    }

    /** @param {number} index */
    visit(index) {
        if (this.count === 0) return;
        this.reveal(Math.max(0, Math.min(index, this.count - 1)));
        this.source.visit?.(this.cursor);
    }

    /** @param {number} index */
    reveal(index) {
        this.cursor = this.revealed = index;
        this.render();
    }

    measure() {
        const {rowPx, revealed, viewport} = this;
        const {clientHeight} = viewport;
        if (revealed >= 0) {
            const least = (revealed + 1) * rowPx - clientHeight;
            viewport.scrollTop = Math.min(revealed * rowPx, Math.max(viewport.scrollTop, least));
        }
        this.revealed = -1;
        const {scrollTop} = viewport;
        return () => this.buildRows(rowPx, scrollTop, clientHeight);
    }

    /**
     * @param {number} rowPx
     * @param {number} scrollTop
     * @param {number} clientHeight
     */
    buildRows(rowPx, scrollTop, clientHeight) {
        const {viewport: {id}, source: {build}} = this;
        const end = Math.min(this.count, Math.ceil((scrollTop + clientHeight) / rowPx) + 1);
        const rows = [];
        for (let index = Math.floor(scrollTop / rowPx); index < end; index++) {
            const row = build(index);
            row.id = `${id}-${index}`;
            row.style.top = `${index * rowPx}px`;
            row.style.height = `${rowPx}px`;
            row.classList.toggle('cursor', index === this.cursor);
            rows.push(row);
        }
        fill(this.rows, rows);
        this.viewport.setAttribute('aria-activedescendant', `${id}-${this.cursor}`);
    }
}
