import { defineConfig } from 'vitest/config';

// Kept out of `npm test`, because it installs from the registry.
export default defineConfig({
  test: {
    include: ['test/packed/*.packed.ts'],
    globalSetup: 'test/support/global-setup.ts',
    testTimeout: 300_000,
    hookTimeout: 600_000,
  },
});
