# What the page and the exports need beyond C: the embedded page, the protocol buffer code, and their linters.

# The page's modules become one script, each after those that it imports.
# So each import must fit on one line, and top-level names must differ between modules.
PAGE_MODULES := $(wildcard output/page/*.js)
PAGE_ORDER = awk -F"'" '/^import / { print "output/page/" substr($$2, 3), FILENAME }' $(PAGE_MODULES) | tsort

$(BUILD)/output/page/page.html: output/page/page.html output/page/page.css $(PAGE_MODULES)
	@mkdir -p $(@D)
	$(Q)sed -e '/^import /d' -e 's/^export //' $$($(PAGE_ORDER)) >$@.js
	$(Q)sed -e '/^<style>$$/r output/page/page.css' -e '/^<script type="module">$$/r $@.js' $< >$@

$(BUILD)/output/page/html.o: $(BUILD)/output/page/page.html
$(BUILD)/output/page/html.o $(BUILD)/lint/output/page/html.c.ok: \
	private PROJECT_CFLAGS += -DPAGE_PATH='"$(BUILD)/output/page/page.html"'

$(BUILD)/%.pb-c.c $(BUILD)/%.pb-c.h: %.proto
	@mkdir -p $(@D)
	$(Q)protoc-c --c_out=$(BUILD) $<

$(BUILD)/output/export/pprof.pb-c.o: $(BUILD)/output/export/pprof.pb-c.c $(BUILD)/flags
	$(Q)$(COMPILE)

$(BUILD)/output/export/pprof.o: $(BUILD)/output/export/pprof.pb-c.h
$(BUILD)/libstakeout.a: $(BUILD)/output/export/pprof.pb-c.o

.PHONY: lint-page
tests/node_modules: tests/package.json tests/package-lock.json
	$(Q)(cd tests && npm ci --silent) && touch $@

lint-page: tests/node_modules ## Lint and type-check the HTML page's script
	$(Q)tests/node_modules/.bin/eslint --config tests/eslint.config.js --max-warnings 0 .
	$(Q)tests/node_modules/.bin/tsc --project output/page

test bench: tests/node_modules
