import { refuse } from './api-error.ts';
import type { Turn } from './check-messages.ts';
import type { Prefix } from './prefix.ts';
import { blockIdentity, digest } from './tokens.ts';

/** Signs thinking blocks and checks those sent back. Signatures are plain hashes, so they survive a restart. */
export class Signatures {
  readonly #scripted = new Set<string>();

  /** A paused assistant turn at the end of `turns` is not signed over, because the new block becomes part of it. */
  sign(thinking: string, prefix: Prefix, turns: Turn[]): string {
    const before = turns.at(-1)?.role === 'assistant' ? turns.slice(0, -1) : turns;
    const context = prefix.facts.bindsThinking ? contextOf(prefix, before) : UNBOUND;
    return context + digest(context + thinking);
  }

  /** Accepts from now on a signature that a script made up. */
  allow(thinking: string, signature: string): void {
    this.#scripted.add(digest(signature + thinking));
  }

  check(prefix: Prefix, turns: Turn[]): void {
    turns.forEach(({ blocks, path }, index) => {
      for (const block of blocks) {
        if (block.type !== 'thinking') continue;
        const { thinking, signature } = block;
        const context = signature.slice(0, UNBOUND.length);
        if (signature !== context + digest(context + thinking)) {
          if (this.#scripted.has(digest(signature + thinking))) continue;
          refuse(`${path}: Invalid \`signature\` in \`thinking\` block`);
        }
        const bound = prefix.facts.bindsThinking && context !== UNBOUND;
        if (bound && context !== contextOf(prefix, turns.slice(0, index))) {
          refuse(
            `${path}: Invalid \`signature\` in \`thinking\` block. The block is bound to a different conversation.`,
          );
        }
      }
    });
  }
}

const UNBOUND = digest('');

function contextOf(prefix: Prefix, turns: Turn[]): string {
  return digest(prefix.contextKey + turns.map((turn) => turn.blocks.map(blockIdentity).join()).join('\n'));
}
