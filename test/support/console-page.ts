import axe from 'axe-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { chromiumPath, launchBrowser, NO_CHROMIUM } from './browser.ts';
import { tokenOf } from './console-rig.ts';
import { until } from './rig.ts';

export const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true };

export const hasNoBrowser = !chromiumPath && !process.env.CI;
if (hasNoBrowser) process.stderr.write(`\nSKIPPED: the console's browser tests. ${NO_CHROMIUM}\n\n`);

/**
 * Starts one browser for a suite, and gives a function that opens a console in it. The test fails if the page throws,
 * breaks its security policy or asks another origin for anything.
 */
export function useBrowser() {
  let browser;
  beforeAll(async () => void (browser = await launchBrowser()));
  afterAll(() => browser?.close());

  return async function visit({ url }, as?, options = {}) {
    const page = await browser.newPage(options);
    const faults = [];
    page.setDefaultTimeout(60_000);
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => /Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on('request', (request) => request.url().startsWith(url) || faults.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(as ? `${url}#token=${tokenOf(as)}` : url);
    const dialog = page.getByRole('dialog');
    const button = (name, within = page) => within.getByRole('button', { name, exact: true });
    async function open(place) {
      // A verdict's outcome can show before its request has ended, and the page then moves on to the next approval.
      await button('Working…').waitFor({ state: 'detached' });
      await page.goto(`${url}#/${place}`);
    }
    return {
      page,
      dialog,
      button,
      card: (name) => page.getByRole('region', { name, exact: true }),
      job: (reason) => page.getByRole('article', { name: `Job: ${reason}`, exact: true }),
      open,
      openHold: ({ id, queue }) => open(`${queue === 'approvals' ? queue : 'dead-letters'}/holds/${id}`),
      sees: (words, within = page.locator('body')) =>
        until(async () => expect(await within.innerText()).toMatch(words), 60_000),
      async confirm(name, reason = 'checked') {
        await dialog.getByLabel('Reason, for the record').fill(reason);
        await button(name, dialog).click();
      },
      /** Checks that the screen fits its width and that axe finds nothing serious. `SCREENSHOTS` names a folder for a picture. */
      async check(name) {
        if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
        expect(await page.evaluate('document.documentElement.scrollWidth'), name).toBe(page.viewportSize().width);
        if (!(await page.evaluate('"axe" in window'))) await page.evaluate(axe.source);
        const { violations } = await page.evaluate('axe.run({ preload: false, resultTypes: ["violations"] })');
        const serious = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
        expect(
          serious.map(({ id, nodes }) => `${id}: ${nodes.map(({ html }) => html).join()}`),
          name,
        ).toEqual([]);
      },
    };
  };
}
