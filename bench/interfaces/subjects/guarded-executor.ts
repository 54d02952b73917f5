import { defineExecutor } from 'intentgate';
import pipeline from './guarded.ts';

export default defineExecutor(pipeline, { refund_order: { run: () => undefined } });
