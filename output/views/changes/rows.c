#include "output/views/changes/rows.h"

#include "base/memory.h"

#include <math.h>
#include <string.h>

static const char *spell_amount(struct table *table, double amount, struct amount_style style, bool with_sign)
{
    if (style.are_events && amount != 0)
        return table_text(table, "%s%s",
                          !with_sign   ? ""
                          : amount > 0 ? "+"
                                       : "-",
                          figure_events(fabs(amount)).text);
    double largest = style.largest;
    int decimals = largest < 9.5 ? 3 : 1 + (largest < 999);
    if (with_sign && fabs(amount) * pow(10, decimals) >= 0.5)
        return table_text(table, "%+.*f", decimals, amount);
    return amount == 0 ? "-" : table_text(table, "%.*f", decimals, fabs(amount));
}

static const char *spell_ratio(struct table *table, const struct change *change)
{
    const char *noise_mark = change->real ? "" : "~";
    if (change->before == 0 && change->after == 0)
        return NULL;
    if (change->before == 0 || change->after == 0)
        return table_text(table, "%s%s", noise_mark, change->before == 0 ? "new" : "gone");
    double ratio = change->after / change->before;
    return table_text(table, "%s%.*fx", noise_mark, (ratio < 9.995) + (ratio < 99.95), ratio);
}

void spell_change(struct table *table, union cell *cells, const struct change *change,
                  struct amount_style style)
{
    cells[WAS].text = spell_amount(table, change->before, style, false);
    cells[IS].text = spell_amount(table, change->after, style, false);
    cells[DIFFERENCE].text = spell_amount(table, change->after - change->before, style, true);
    cells[RATIO].text = spell_ratio(table, change);
    cells[REAL].number = change->real;
}

static void set_cells(union cell *cells, const struct change *change)
{
    cells[WAS].number = change->before;
    cells[IS].number = change->after;
    cells[DIFFERENCE].number = change->after - change->before;
    cells[RATIO].number = change->before > 0 ? change->after / change->before : NAN;
    cells[REAL].number = change->real;
}

static int compare_sizes(const struct change *a, const struct change *b)
{
    return COMPARE(fabs(b->own), fabs(a->own));
}

/* Real changes first, and of those the largest of the program's own. */
static int compare_changes(const struct row_change *a, const struct row_change *b, bool inclusive)
{
    const struct change *a_main = inclusive ? &a->inclusive : &a->exclusive;
    const struct change *b_main = inclusive ? &b->inclusive : &b->exclusive;
    const struct change *a_other = inclusive ? &a->exclusive : &a->inclusive;
    const struct change *b_other = inclusive ? &b->exclusive : &b->inclusive;
    int order = COMPARE(b_main->real ? 2 : b_other->real, a_main->real ? 2 : a_other->real);
    if (!order && (a_main->real || !a_other->real))
        order = compare_sizes(a_main, b_main);
    order = order ?: compare_sizes(a_other, b_other);
    return order ?: COMPARE(fabs(b_main->after - b_main->before), fabs(a_main->after - a_main->before));
}

static int compare_row_changes(const void *left, const void *right, void *context)
{
    const struct row_change *a = left, *b = right;
    enum sort_order sort = *(const enum sort_order *)context;
    int order = compare_changes(a, b, sort == SORT_INCLUSIVE);
    return order && sort != SORT_NAME ? order : strcmp(a->name, b->name);
}

struct row_change row_change_of(const struct change_request *request, const struct sum_estimate *estimate,
                                const char *name, const char *detail)
{
    return (struct row_change){
        name, detail, change_of(request->comparison, &estimate->exclusive, request->metric),
        .inclusive = change_of(request->comparison, &estimate->inclusive, request->metric)};
}

struct row *add_change(struct table *table, const struct change_request *request,
                       const struct row_change *change)
{
    struct row *row = table_add(table, &(struct row){.name = table_text(table, "%s", change->name)});
    row->cells[DETAIL].text = table_text(table, "%s", change->detail);
    row->cells[DUE_TO].text = change->exclusive.due_to ?: change->inclusive.due_to;
    row->cells[VIEW_CELL] = change->view_cell;
    row->style = change->exclusive.real || change->inclusive.real ? ROW_PLAIN : ROW_FAINT;
    if (request->for_people) {
        spell_change(table, &row->cells[EXCLUSIVE], &change->exclusive, request->style);
        spell_change(table, &row->cells[INCLUSIVE], &change->inclusive, request->style);
    } else {
        set_cells(&row->cells[EXCLUSIVE], &change->exclusive);
        set_cells(&row->cells[INCLUSIVE], &change->inclusive);
    }
    return row;
}

void add_ranked_changes(struct table *table, const struct change_request *request, struct row_change *changes,
                        size_t count)
{
    qsort_r(changes, count, sizeof *changes, compare_row_changes, &(enum sort_order){request->options->sort});
    size_t shown = MIN(count, row_limit(table, request->options, request->for_people));
    for (size_t i = 0; i < shown; i++)
        add_change(table, request, &changes[i]);
    table->left_out = count - shown;
}
