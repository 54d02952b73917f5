import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    // Integration tests mostly wait, so more files can run at once than there are cores.
    maxWorkers: 4,
    // A client that was given no URL must fail on loopback instead of reaching the real API. Port 9 would not do:
    // fetch refuses it without trying to connect.
    env: { ANTHROPIC_BASE_URL: 'http://127.0.0.1:2' },
    projects: [
      {
        extends: true,
        test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 30_000 },
      },
      {
        extends: true,
        test: {
          name: 'integration',
          include: ['test/**/*.test.ts'],
          exclude: ['test/unit/**'],
          testTimeout: 120_000,
          hookTimeout: 120_000,
          expect: { poll: { timeout: 60_000 } },
        },
      },
    ],
  },
});
