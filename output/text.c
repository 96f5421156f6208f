#include "output/view.h"
#include "output/writers.h"

bool text_write(FILE *out, const struct report *report, struct error *err)
{
    SCOPED(destroy_table) struct table *tables = report_tables(report, true, err);
    for (const struct table *table = tables; table; table = table->next) {
        if (table != tables)
            fputc('\n', out);
        table_print(out, table, report->colour, report->width);
    }
    return tables != NULL;
}
