import { defineConfig } from 'vitest/config';
import { freePort, LOOPBACK } from './testing/stack/ports.ts';

const ON_SERVERS = {
  globalSetup: 'test/support/global-setup.ts',
  testTimeout: 240_000,
  hookTimeout: 120_000,
  expect: { poll: { timeout: 60_000 } },
};

export default defineConfig({
  test: {
    // Integration tests mostly wait, so more files can run at once than there are cores.
    maxWorkers: 4,
    // A client that was given no URL must fail on loopback instead of reaching the real API.
    env: { ANTHROPIC_BASE_URL: `http://${LOOPBACK}:${await freePort()}` },
    projects: [
      {
        extends: true,
        test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 120_000 },
      },
      {
        extends: true,
        test: {
          name: 'integration',
          include: ['test/**/*.test.ts'],
          exclude: ['test/unit/**', 'test/long/**'],
          ...ON_SERVERS,
        },
      },
      // Each of these files starts JVMs or dozens of commands, which takes too long for `npm test`.
      { extends: true, test: { name: 'long', include: ['test/long/*.test.ts'], ...ON_SERVERS } },
    ],
  },
});
