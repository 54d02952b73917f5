import { defineExecutor } from 'intentgate';
import pipeline from '../../recovery/pipeline.ts';

export default defineExecutor(pipeline, { refund_order: { run: () => undefined } });
