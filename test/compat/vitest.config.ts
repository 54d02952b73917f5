import { defineConfig } from 'vitest/config';

// Kept out of `npm test`, because it downloads other servers and clients, and waits out long outages.
export default defineConfig({
  test: {
    include: ['test/compat/*.compat.ts'],
    globalSetup: 'test/support/global-setup.ts',
    fileParallelism: false,
    testTimeout: 600_000,
    hookTimeout: 600_000,
  },
});
