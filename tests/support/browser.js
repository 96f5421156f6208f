// Chromium, driven through Playwright for browser.py. Each line of input is a call on the page, as JSON:
// {"names": ["mouse", "move"], "parameters": [10, 20]}. Each line of output is its result, or what went wrong.

import process from 'node:process';
import {createInterface} from 'node:readline';
import {chromium} from 'playwright-core';

const browser = await chromium.launch({
    executablePath: process.argv[2],
    args: ['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking',
        '--disable-component-update', '--disable-sync'],
});
const page = await browser.newPage({viewport: {width: 1400, height: 1100}, offline: true});
page.setDefaultTimeout(60_000);

const faults = [];
page.on('pageerror', (error) => faults.push(error.stack));
page.on('console', (message) => message.type() === 'error' && faults.push(message.text()));
page.on('request', (request) => /^(https?|wss?):/.test(request.url()) && faults.push(`asked for ${request.url()}`));
page.on('dialog', (dialog) => faults.push(`a dialog says ${dialog.message()}`) && dialog.dismiss());

for await (const line of createInterface({input: process.stdin})) {
    const {names, parameters} = JSON.parse(line);
    const method = names.pop();
    let value;
    try {
        value = await names.reduce((owner, name) => owner[name], page)[method](...parameters);
    } catch (error) {
        faults.push(error.message);
    }
    process.stdout.write(`${JSON.stringify({value, faults: faults.splice(0)})}\n`);
}
await browser.close();
